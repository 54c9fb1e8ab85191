"""Replies as real providers word them, from a real server to the record."""

import pytest

from cloudmail import DrainResult, RelayUnavailableError
from tests.dispatch.rig import PATIENCE, logged, mail
from tests.support.resend import error
from tests.support.script import DROP
from tests.support.smtp import SmtpServer
from tests.support.waiting import wait_until
from tests.support.web import Response

BROKEN_ACCOUNTS = pytest.mark.parametrize(
    ("stage", "reply"),
    [
        *((stage, "550 5.7.1 Account suspended") for stage in ("mail", "rcpt", "data", "dot")),
        ("dot", "554 Access denied: not authorized to perform ses:SendRawEmail"),
        ("mail", "550 Unauthenticated senders not allowed"),
        ("rcpt", "451 4.3.0 Temporary lookup failure"),
        ("rcpt", "571 アカウントが停止されています"),
    ],
)


def until_none_waits(rig):
    wait_until(lambda: not rig.waiting(), PATIENCE, 0.1)
    assert rig.store.records.count_failed() == 0


@BROKEN_ACCOUNTS
def test_a_broken_account_fails_no_mail_shows_and_recovers(rig, smtp, caplog, stage, reply):
    ids = rig.send_many(60)
    with smtp.on(stage, reply), pytest.raises(RelayUnavailableError, match="suspect"):
        rig.drain(smtp.url, retry_delay=1, max_attempts=3)
    assert all(reply in rig.record(each).last_error for each in ids)
    assert sum("is paused" in line for line in logged(caplog)) == 1
    rig.start(smtp.url, retry_delay=1, max_attempts=3)
    until_none_waits(rig)
    assert len(smtp.mails) == 60


@BROKEN_ACCOUNTS
def test_a_second_relay_takes_all_that_a_broken_account_refuses(rig, smtp, stage, reply):
    broken = smtp.on(stage, reply)
    rig.send_many(100)
    with SmtpServer() as second:
        assert rig.drain([smtp.url, second.url], max_attempts=1) == DrainResult(sent=100)
    assert len(second.mails) == 100
    assert broken.hits < 50


@pytest.mark.parametrize("reply", ["550 5.7.0 Too many emails per second", "550 Daily sending quota reached"])
def test_a_worded_throttle_opens_the_circuit(rig, smtp, reply):
    throttle = smtp.on("dot", reply, when=lambda _: len(smtp.mails) >= 3)
    ids = rig.send_many(100)
    with pytest.raises(RelayUnavailableError, match="throttling"):
        rig.drain(smtp.url, threads=1, max_attempts=1, retry_delay=0.1)
    assert throttle.hits < 10
    assert sum(rig.record(each).attempts for each in ids) == 3


@pytest.mark.parametrize(
    ("stage", "reply"), [("dot", "451 4.7.1 Try again later"), ("dot", "554 5.2.0 SendAsDeniedException")]
)
def test_good_mail_goes_at_its_first_try_among_and_behind_a_run_of_bad_mail(rig, smtp, stage, reply):
    smtp.on(stage, reply, when=lambda step: step.mail.sender == "bad@example.com")
    good = []
    for _ in range(3):
        rig.client.send_many(mail(sender="bad@example.com") for _ in range(100))
        good.append(rig.send())
    rig.start(smtp.url, retry_delay=0.1)
    assert {(record.attempts, record.last_error) for record in rig.wait_for("sent", *good)} == {(1, None)}


def test_unknown_addresses_fail_at_once_and_the_relay_is_not_suspect(rig, smtp, caplog):
    smtp.on("rcpt", "550 5.1.1 Unknown")
    rig.send_many(200)
    assert rig.drain(smtp.url) == DrainResult(failed=200)
    assert "paused" not in caplog.text


def test_missed_answers_give_five_copies_at_most(any_rig, smtp):
    smtp.on("dot", DROP, when=lambda step: b"Subject: Bulk" in step.mail.raw)
    ids = any_rig.send_many(6)
    any_rig.start(smtp.url, retry_delay=0.1)
    # Good mail ends the suspicion, under which the copies would come further and further apart.
    wait_until(lambda: any_rig.send("Good") and {any_rig.state(each) for each in ids} == {"failed"}, PATIENCE, 0.3)
    assert sum(b"Subject: Bulk" in each.raw for each in smtp.mails) == 6 * 5
    assert all(any_rig.record(each).last_error.startswith("may have been delivered") for each in ids)
    assert not any(map(any_rig.client.cancel, ids))


@pytest.mark.parametrize(
    "reply",
    [Response(504, b"Gateway time-out"), Response.of_json({}), error(409, "invalid_idempotent_request"), DROP],
    ids=["504", "no id", "probably delivered", "dropped"],
)
def test_mail_that_resend_may_have_sent_cannot_be_cancelled(rig, resend_server, reply):
    resend_server.on(reply)
    mail_id = rig.send()
    rig.drain("resend://")
    assert not rig.client.cancel(mail_id)


def test_any_answer_about_a_mail_ends_a_pause(rig, resend_server):
    resend_server.on(error(429, "rate_limit_exceeded", headers={"retry-after": "0.1"}), times=1)
    resend_server.on(error(422, "validation_error"))
    rig.send()
    assert rig.drain("resend://") == DrainResult(failed=1)


def test_one_unverified_domain_at_resend_stops_no_other(rig, resend_server):
    resend_server.on(error(403, "validation_error"), when=lambda request: "bad@" in request.json["from"])
    rig.client.send_many(mail(sender="bad@example.com") for _ in range(20))
    rig.send()
    assert rig.drain("resend://", threads=1) == DrainResult(sent=1, deferred=20)


@pytest.mark.parametrize(
    ("store_kind", "reply"),
    [
        ("sqlite", "421 4.7.0 Try again later"),
        ("postgres", "454 4.7.0 Temporary failure"),
        ("azure", "451 4.7.650 The mail server has been temporarily rate limited"),
    ],
)
def test_mail_for_domains_that_are_refused_at_rcpt_holds_up_no_other(any_rig, smtp, reply):
    refusals = smtp.on("rcpt", reply, when=lambda step: "@slow" in step.argument)
    slow = any_rig.client.send_many(mail(to=f"p{number}@slow{number % 3}.example") for number in range(70))
    good = any_rig.send_many(20)
    any_rig.start(smtp.url)
    any_rig.wait_for("sent", *good)
    assert refusals.hits < 70
    assert reply[:3] in wait_until(lambda: any_rig.record(slow[-1]).last_error)
