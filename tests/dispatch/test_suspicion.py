"""The evidence against a relay, and how workers combine theirs."""

from hypothesis import given
from hypothesis import strategies as st

from cloudmail.dispatch.routing.suspicion import Suspicion

HOUR = 3600


def refused(suspicion, mail_ids, now, is_first_try=True):
    for mail_id in mail_ids:
        suspicion = suspicion.after_refusal(mail_id, "550", now, is_first_try=is_first_try)
    return suspicion


def test_it_takes_the_first_tries_of_five_mails():
    assert not refused(Suspicion(), "abcdddd", 1).is_suspect(1)
    assert not refused(Suspicion(), "abcdefg", 1, is_first_try=False).is_suspect(1)
    assert refused(Suspicion(), "abcde", 1).is_suspect(1)


def test_an_acceptance_starts_the_count_anew():
    assert not refused(refused(Suspicion(), "abcd", 1).after_acceptance(2), "efgh", 3).is_suspect(3)


def test_two_hours_without_a_refusal_clear_it_and_a_repeat_keeps_it():
    suspect = refused(Suspicion(), "abcde", 1)
    assert [suspect.is_suspect(now) for now in (2 * HOUR, 2 * HOUR + 2)] == [True, False]
    assert refused(suspect, "a", HOUR, is_first_try=False).is_suspect(2.5 * HOUR)
    assert not refused(suspect, "f", 3 * HOUR).merged(suspect).is_suspect(3 * HOUR)


def test_workers_add_up_their_refusals_and_one_acceptance_clears_all():
    together = refused(Suspicion(), "abc", 1).merged(refused(Suspicion(), "de", 2))
    assert together.is_suspect(2)
    assert not together.merged(Suspicion().after_acceptance(3)).is_suspect(3)


def test_a_worker_whose_clock_is_behind_still_clears_and_still_suspects():
    suspect = refused(Suspicion(), "abcde", 1000)
    cleared = suspect.after_acceptance(900).merged(suspect)
    assert not cleared.is_suspect(1000)
    assert refused(cleared, "fghij", 901).merged(cleared).is_suspect(1000)


def test_probes_slow_to_one_a_minute():
    suspicion, times = refused(Suspicion(), "abcde", 1), []
    for now in (tick / 4 for tick in range(4, 4 * HOUR)):
        if suspicion.is_probe_due(now, 0):
            suspicion = suspicion.after_probe(now)
            times.append(now)
    assert (times[1] - times[0], times[-1] - times[-2]) == (0.25, 60)


@st.composite
def suspicions(draw):
    suspicion, now = Suspicion(), 1
    for event in draw(st.text("abcdefg+", max_size=12)):
        now += draw(st.sampled_from([0, 1, 100, 3 * HOUR]))
        suspicion = suspicion.after_acceptance(now) if event == "+" else refused(suspicion, event, now)
    return suspicion


@given(suspicions(), suspicions())
def test_merging_settles_whatever_the_order(one, other):
    merged = one.merged(other)
    assert merged == other.merged(one) == merged.merged(one) == merged.merged(merged)
