"""What becomes of a mail, with no store, relay or clock."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudmail import RelayResult
from cloudmail.dispatch import policy
from cloudmail.dispatch.answers import Answer, Kind
from cloudmail.dispatch.options import Options
from cloudmail.model.header import Header
from cloudmail.model.progress import Progress
from tests.dispatch.rig import ANN, BOB, EVA

NOW = 1_000_000.0


def header(outcomes="p", expires_at=None, **progress):
    return Header("id", "normal", NOW - 5, 100, Progress(outcomes, **progress), expires_at=expires_at)


def attempt(mail, jitter=0, **options):
    return policy.after_attempt(mail, mail.progress, Options(**options), NOW, jitter)


def test_the_delay_doubles_from_ten_seconds_to_an_hour():
    delays = [attempt(header(attempts=spent)).delay for spent in range(11)]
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
    ("outcomes", "spent", "state"),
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
def test_the_outcomes_and_the_attempts_left_decide_the_state(outcomes, spent, state):
    decision = attempt(header(outcomes, attempts=spent), max_attempts=3)
    assert (decision.state, decision.progress.attempts) == (state, spent + 1)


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


def test_a_result_names_its_exceptions_in_any_letter_case():
    result = RelayResult(refused={BOB.upper(): "550 No"}, deferred={EVA: "450 Later"}, provider_id="Q1")
    progress = policy.answered(Progress("ppp"), [ANN, BOB, EVA], result)
    assert (progress.outcomes, progress.provider_id) == ("srp", "Q1")
    assert progress.last_error == f"{BOB}: 550 No; {EVA}: 450 Later"


def test_a_result_cannot_change_those_who_were_not_owed_the_mail():
    assert policy.answered(Progress("srp"), [ANN, BOB, EVA], RelayResult(deferred={ANN: "?"})).outcomes == "srs"


def test_a_missed_answer_leaves_the_mail_in_doubt_for_good():
    missed = policy.turned_down(Progress("p"), Answer(Kind.TRANSIENT, may_have_arrived=True), NOW)
    assert not policy.turned_down(missed, Answer(Kind.TRANSIENT), NOW).can_be_cancelled
