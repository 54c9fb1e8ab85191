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
from cloudmail.dispatch.options import Timings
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
        fix = fault(smtp)
        ids = rig.send_many(12)
        relay = SmtpRelay(smtp.host, smtp.port, "shop", "password", cafile=smtp.ca_file)
        dispatcher = rig.start(relay, threads=2, max_attempts=1, retry_delay=0.1)
        wait_until(lambda: dispatcher._reporter.counts().total() >= 5, PATIENCE)
        fix()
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


def test_unclear_refusals_count_until_the_relay_is_suspect(any_rig, relay):
    broken = relay.on(TransientRelayError("451 Local error"))
    ids = any_rig.send_many(20)
    any_rig.start(relay, threads=1, retry_delay=1)
    relay.wait_for_calls(22)
    assert sum(any_rig.record(each).attempts for each in ids) == 5
    broken.cancel()
    any_rig.wait_for("sent", *ids)


def test_suspicion_outlives_the_process_and_an_acceptance_clears_it(any_rig, relay, caplog):
    broken = relay.on(TransientRelayError("550 Suspended"))
    for count in (2, 2):
        any_rig.send_many(count)
        assert any_rig.drain(relay, retry_delay="1h") == DrainResult(deferred=count)
    for attempts in (1, 0):
        mail_id = any_rig.send()
        with pytest.raises(RelayUnavailableError, match=r"suspect.*550 Suspended"):
            any_rig.drain(relay, retry_delay="1h")
        assert any_rig.record(mail_id).attempts == attempts
    assert any_rig.drain(relay) == DrainResult()  # With no mail to send, it has nothing to complain of.

    broken.cancel()
    any_rig.send()
    assert any_rig.drain(relay) == DrainResult(sent=1)
    caplog.clear()
    any_rig.drain(relay)
    assert logged(caplog) == []


def test_urgent_mail_that_was_never_tried_does_not_wait_for_the_next_probe(rig, relay):
    down = relay.on(RelayUnavailableError("down"))
    tried = rig.send_many(2, priority="high")
    waiting = rig.send()
    rig.start(relay, threads=1, retry_delay=0, _timings=Timings(probe_waits=(3600, 3600)))
    wait_until(lambda: all(rig.record(mail_id).last_error for mail_id in tried))
    down.cancel()
    rig.wait_for("sent", rig.send("Reset", priority="high"), waiting)
    assert relay.accepted[0] == "Reset"


def test_urgent_mail_obeys_a_wait_that_the_provider_named(rig, relay):
    relay.on(RelayUnavailableError("quota", retry_after=3600))
    rig.send_many(3, priority="high")
    with pytest.raises(RelayUnavailableError):
        rig.drain(relay, threads=1)
    assert len(relay.calls) == 1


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


def test_a_mail_that_alone_finds_the_relay_unavailable_uses_up_its_attempts(any_rig, relay):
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
