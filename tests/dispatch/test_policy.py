"""What becomes of a mail, with no store, relay or clock."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudmail.dispatch.options import Options
from cloudmail.dispatch.rules import policy
from cloudmail.dispatch.rules.answers import Answer, Kind
from cloudmail.dispatch.rules.failover import Failover, Verdict, after_call
from cloudmail.model.header import Header
from cloudmail.model.progress import Progress

NOW = 1_000_000.0
UNCLEAR, MISSED = Answer(Kind.UNCLEAR, "550"), Answer(Kind.UNANSWERED, "504", may_have_arrived=True)


def header(outcomes="p", expires_at=None, **progress):
    return Header("id", "normal", NOW - 5, 100, Progress(outcomes, **progress), expires_at=expires_at)


def after(mail, answer, *, counts=True, drops_repeats=False, now=NOW, jitter=0, **options):
    verdict = Verdict(0, counts, drops_repeats=drops_repeats)
    ended, progress = after_call(Failover(), mail.progress, answer, verdict, relays=1)
    return policy.after_failover(mail.with_progress(progress), ended, Options(**options), now, jitter)


def attempt(mail, jitter=0, **options):
    return after(mail, Answer(Kind.DEFERRED, "Full"), jitter=jitter, **options)


def until_it_ends(answer, **options):
    """The last decision, the number of calls, and the hours that they span."""
    mail, now, calls = header(), NOW, 1
    while (decision := after(mail, answer, now=now, **options)).state == "pending":
        mail, now, calls = mail.with_progress(decision.progress), now + decision.delay, calls + 1
    return decision, calls, round((now - NOW) / 3600)


def test_the_delay_doubles_from_ten_seconds_to_an_hour():
    delays = [attempt(header(attempts=counted)).delay for counted in range(11)]
    assert delays == [10, 20, 40, 80, 160, 320, 640, 1280, 2560, 3600, 3600]


def test_the_default_attempts_span_about_a_day():
    mail, waited = header(), 0
    while (decision := attempt(mail)).state == "pending":
        mail, waited = mail.with_progress(decision.progress), waited + decision.delay
    assert (decision.state, decision.progress.attempts, round(waited / 3600)) == ("failed", 30, 21)


@pytest.mark.parametrize(("jitter", "delay"), [(-1, 8), (0, 10), (1, 12)])
def test_jitter_moves_a_delay_by_a_fifth(jitter, delay):
    assert attempt(header(), jitter).delay == pytest.approx(delay)


def test_a_first_delay_of_over_an_hour_is_kept():
    assert [policy.backoff(attempts, 7200) for attempts in (1, 2, 9)] == [7200] * 3


@given(st.integers(1, 10**9), st.floats(0, 3600))
def test_a_delay_never_shrinks_or_overflows(attempts, first):
    assert first <= policy.backoff(attempts, first) <= policy.backoff(attempts + 1, first) <= 3600


@pytest.mark.parametrize(
    ("outcomes", "counted", "state"),
    [
        ("s", 0, "sent"),
        ("s", 2, "sent"),
        ("sr", 0, "sent"),
        ("rr", 0, "failed"),
        ("sp", 1, "pending"),
        ("sp", 2, "failed"),
        ("p", 2, "failed"),
    ],
)
def test_the_outcomes_and_the_attempts_left_decide_the_state(outcomes, counted, state):
    decision = attempt(header(outcomes, attempts=counted), max_attempts=3)
    assert (decision.state, decision.progress.attempts) == (state, counted + 1)


def test_a_retry_comes_no_later_than_the_expiry():
    assert attempt(header(expires_at=NOW + 3)).delay == 3
    assert attempt(header(expires_at=NOW - 3)).delay == 0


def test_a_mail_expires_at_its_time_and_not_before():
    assert policy.without_a_relay(header(expires_at=NOW), NOW - 0.001) is None
    assert policy.without_a_relay(header(expires_at=NOW), NOW).state == "expired"


def test_a_mail_that_everyone_has_is_sent_whatever_else_holds():
    assert policy.without_a_relay(header("s", expires_at=NOW - 1, crashes=9, alone=9), NOW).state == "sent"


def test_crashes_fail_a_mail_only_after_two_on_its_own():
    assert [policy.must_go_alone(Progress("p", crashes=count)) for count in (2, 3)] == [False, True]
    assert policy.without_a_relay(header(crashes=50, alone=1), NOW) is None
    assert policy.without_a_relay(header(crashes=5, alone=2), NOW).state == "failed"


def test_a_relay_call_that_returns_clears_the_mail_of_its_crashes():
    progress = attempt(header(crashes=4, alone=1)).progress
    assert (progress.crashes, progress.alone) == (0, 0)


def test_an_answer_speaks_only_for_the_remaining_recipients():
    answer = Answer(Kind.ACCEPTED, "why", (Kind.ACCEPTED, Kind.REFUSED, Kind.DEFERRED), provider_id="Q1")
    progress = after(header("rpspp"), answer).progress
    assert (progress.outcomes, progress.provider_id, progress.last_error) == ("rssrp", "Q1", "why")


def test_a_missed_answer_leaves_the_mail_in_doubt_for_good():
    missed = after(header(), MISSED).progress
    assert not after(header().with_progress(missed), UNCLEAR).progress.can_be_cancelled


def test_an_unclear_refusal_takes_about_a_day_to_fail_a_mail():
    assert until_it_ends(UNCLEAR)[1:] == (30, 21)


def test_refusals_that_do_not_count_still_back_off_and_end_after_three_days():
    decision, calls, hours = until_it_ends(UNCLEAR, counts=False)
    assert (decision.state, decision.progress.attempts, calls, hours) == ("failed", 0, 81, 72)
    assert decision.progress.last_error == "still refused after three days: 550"


def test_a_certain_deferral_keeps_all_its_attempts_however_long_they_take():
    assert until_it_ends(Answer(Kind.DEFERRED, "Full"), max_attempts=200)[1] == 200


@pytest.mark.parametrize("counts", [True, False])
def test_five_missed_answers_fail_a_mail_unless_the_provider_drops_repeats(counts):
    decision, calls, _ = until_it_ends(MISSED, counts=counts)
    assert (calls, decision.progress.last_error.startswith("may have been delivered")) == (5, True)
    assert until_it_ends(MISSED, counts=counts, drops_repeats=True)[1] >= 30
