"""A broken relay fails no mail, and a bad mail does not pass for a broken relay."""

import logging
from datetime import UTC, datetime, timedelta

import pytest

from cloudmail import (
    DrainResult,
    RelayResult,
    RelayUnavailableError,
    SmtpRelay,
    TransientRelayError,
)
from cloudmail.dispatch import breaker as pause
from tests.dispatch.rig import ANN, PATIENCE, Relay, about, logged, wait_for_line
from tests.support.resend import error
from tests.support.smtp import SmtpServer
from tests.support.waiting import wait_until


def wrong_password(smtp):
    smtp.users = {"shop": "changed"}
    return lambda: smtp.users.update(shop="password")


def expired_certificate(smtp):
    smtp.certificate = "expired"
    return lambda: setattr(smtp, "certificate", "valid")


def used_up_quota(smtp):
    return smtp.on("dot", "550 5.4.5 Daily sending quota exceeded").cancel


def outage(smtp):
    smtp.stop()
    return smtp.start


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(wrong_password, "535"), (expired_certificate, "expired"), (used_up_quota, "quota"), (outage, "refused")],
)
def test_a_broken_relay_fails_no_mail_logs_one_line_and_recovers(rig, caplog, fault, cause):
    with SmtpServer(tls="starttls", users={"shop": "password"}) as smtp:
        mend = fault(smtp)
        ids = rig.send_many(12)
        relay = SmtpRelay(smtp.host, smtp.port, "shop", "password", cafile=smtp.ca_file)
        dispatcher = rig.start(relay, threads=2, max_attempts=1, retry_delay=0.1)
        wait_until(lambda: dispatcher._reporter.counts().total() >= 5, PATIENCE)
        mend()
        assert {record.attempts for record in rig.wait_for("sent", *ids)} == {1}
    [line] = logged(caplog)
    assert "paused" in line
    assert cause in line
    assert len(smtp.mails) == 12
    assert sum("works again" in line for line in logged(caplog, logging.INFO)) == 1


def test_an_outage_costs_no_attempts_on_any_store(any_rig, relay):
    relay.on(RelayUnavailableError("down"), times=3)
    ids = any_rig.send_many(3)
    any_rig.start(relay, threads=1, max_attempts=1, retry_delay=0)
    assert {record.attempts for record in any_rig.wait_for("sent", *ids)} == {1}


def test_transient_errors_on_every_mail_pause_the_relay_after_five(rig, relay):
    broken = relay.on(TransientRelayError("451 Local error"))
    ids = rig.send_many(20)
    rig.start(relay, threads=1, retry_delay=1)
    relay.wait_for_calls(10)
    assert sum(rig.record(each).attempts for each in ids) == 5
    broken.cancel()
    rig.wait_for("sent", *ids)


def test_replies_about_recipients_show_a_live_relay(rig, relay, caplog):
    relay.on(RelayResult(deferred={ANN: "450 Greylisted"}))
    rig.send_many(10)
    assert rig.drain(relay, threads=1, retry_delay=0, max_attempts=2) == DrainResult(deferred=10, failed=10)
    assert not any("paused" in line for line in logged(caplog))


def test_a_run_of_bad_mail_does_not_hold_up_the_good_mail_behind_it(rig, relay):
    relay.on(TransientRelayError("451"), when=about("Bad"))
    rig.send_many(60, "Bad")
    good = rig.send_many(3, "Good")
    rig.start(relay, retry_delay="1h")
    rig.wait_for("sent", *good)


@pytest.fixture
def slow_search(monkeypatch):
    """Only a mail that has never failed can bring on a probe."""
    monkeypatch.setattr(pause, "_QUICK_PROBES_IF_INFERRED", 0)
    monkeypatch.setattr(pause, "_LONGEST_WAIT_IF_INFERRED", 3600)
    monkeypatch.setattr(pause, "_FIRST_WAIT", 0.02)
    monkeypatch.setattr(pause, "_ENOUGH_SUSPECTS", 100)


@pytest.mark.usefixtures("slow_search")
@pytest.mark.parametrize("priority", ["high", "normal", "low"])
def test_new_mail_does_not_wait_out_the_back_off_of_a_search(rig, relay, priority):
    relay.on(TransientRelayError("451"), when=about("Bad"))
    rig.send_many(200, "Bad")
    rig.start(relay, retry_delay="1h")
    relay.wait_for_calls(30)
    rig.wait_for("sent", rig.send("Good", priority=priority))


def test_a_mail_that_alone_finds_the_relay_unavailable_spends_attempts_and_fails(any_rig, relay):
    relay.on(RelayUnavailableError("421 Closing"), when=about("Bad"))
    bad = any_rig.send("Bad")
    any_rig.start(relay, max_attempts=2, retry_delay=0.2)
    good = []

    def has_failed_among_good_mail():
        good.extend(any_rig.wait_for("sent", any_rig.send("Good")))
        return any_rig.state(bad) == "failed"

    wait_until(has_failed_among_good_mail, PATIENCE)
    assert any_rig.record(bad).attempts == 2
    assert {record.attempts for record in good} == {1}


def test_resends_retry_after_is_obeyed_and_costs_no_attempt(rig, resend_server):
    resend_server.on(error(429, "rate_limit_exceeded", headers={"retry-after": "1"}), times=1)
    ids = rig.send_many(3)
    assert rig.drain("resend://", threads=1, max_attempts=1) == DrainResult(sent=3)
    throttled, following = resend_server.requests[:2]
    assert following.time - throttled.time >= 1
    assert {rig.record(each).attempts for each in ids} == {1}


def test_in_a_long_pause_mail_goes_back_for_other_dispatchers(rig, resend_server, caplog):
    resend_server.on(error(429, "daily_quota_exceeded"))
    first, *rest = rig.send_many(6)
    rig.start("resend://", threads=1, visibility_timeout="1h")
    wait_for_line(caplog, f"deferred {first}")
    assert rig.record(first).next_attempt_at > datetime.now(UTC) + timedelta(minutes=50)
    rig.start(Relay())
    rig.wait_for("sent", *rest)
    assert len(resend_server.requests) == 1
