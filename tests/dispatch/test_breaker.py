"""When an unavailable relay is probed, on a clock that the test turns."""

import math

from cloudmail.dispatch.routing.breaker import CircuitBreaker


def opened(retry_after=None):
    breaker = CircuitBreaker(0.25, 60)
    breaker.open("first", "down", retry_after, 0, is_probe=False)
    return breaker


def test_through_a_day_long_outage_probes_back_off_to_a_minute():
    breaker, now, waits = opened(), 0, []
    while now < 86400:
        waits.append(breaker.wait(now))
        now += waits[-1]
        assert breaker.begin_call(now)
        breaker.end_probe()
        breaker.open(f"mail {len(waits)}", "down", None, now, is_probe=True)
    assert (waits[:4], set(waits[10:])) == ([0, 0.25, 0.5, 1], {60})
    breaker.close(now)
    assert (breaker.reason, breaker.wait(now)) == (None, 0)


def test_only_one_probe_is_out_at_a_time():
    breaker = opened()
    assert [breaker.begin_call(0), breaker.begin_call(0)] == [True, False]
    assert breaker.wait(1000) == math.inf


def test_a_call_that_was_under_way_does_not_lift_a_named_wait():
    breaker = opened(retry_after=30)
    breaker.close(1)
    assert (breaker.wait(1), breaker.is_told_to_wait(1)) == (29, True)
