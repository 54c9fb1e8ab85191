"""When a relay is paused and probed, on a clock that the test turns."""

import math

from cloudmail.dispatch.breaker import CircuitBreaker


def fail_probes(pause, until):
    """The wait before each probe, while all of them fail."""
    now, waits = 0, []
    while now < until:
        waits.append(pause.wait(now))
        now += waits[-1]
        pause.begin_call()
        pause.end_probe()
        pause.unavailable(f"mail {len(waits)}", "down", None, now, is_probe=True)
    return waits


def paused(retry_after=None):
    pause = CircuitBreaker()
    pause.unavailable("first", "down", retry_after, 0, is_probe=False)
    return pause


def test_through_a_day_long_outage_probes_back_off_to_a_minute():
    pause = paused()
    waits = fail_probes(pause, until=86400)
    assert waits[:4] == [0, 0.25, 0.5, 1]
    assert set(waits[10:]) == {60}
    pause.alive(90000)
    assert (pause.reason, pause.wait(90000)) == (None, 0)


def test_only_one_probe_is_out_at_a_time():
    pause = paused()
    assert pause.begin_call()
    assert pause.wait(1000) == math.inf


def test_transient_errors_on_five_mails_pause_the_relay_and_later_ones_cost_nothing():
    pause = CircuitBreaker()
    spends = [pause.transient(f"mail {number}", "451", 0, is_probe=False) for number in range(7)]
    assert spends == [True] * 5 + [False] * 2


def test_one_mail_that_fails_again_and_again_pauses_nothing():
    pause = CircuitBreaker()
    assert all(pause.transient("the same", "451", now, is_probe=False) for now in range(50))


def test_a_success_starts_the_count_anew():
    pause = CircuitBreaker()
    for number in range(40):
        pause.transient(f"mail {number}", "451", 0, is_probe=False)
        assert pause.reason is None
        if number % 4 == 3:
            pause.alive(0)


def test_a_call_that_was_under_way_does_not_lift_a_throttle():
    pause = paused(retry_after=30)
    pause.alive(1)
    assert pause.wait(1) == 29


def test_a_mail_that_has_never_failed_hurries_a_search_but_not_an_outage():
    search, outage = CircuitBreaker(), paused()
    for number in range(60):
        search.transient(f"mail {number}", "451", 0, is_probe=search.reason is not None)
        outage.unavailable(f"mail {number}", "down", None, 0, is_probe=True)
    assert (search.wait(0), outage.wait(0)) == (8, 60)
    search.hurry()
    outage.hurry()
    assert (search.wait(0), outage.wait(0)) == (0.25, 60)
