import pytest

from cloudmail import (
    DrainResult,
    NoAnswerError,
    PermanentRelayError,
    RelayResult,
    RelayUnavailableError,
    TransientRelayError,
)
from tests.dispatch.rig import ANN, BOB, EVA, PATIENCE, Relay, large_mail, logged, mail
from tests.support.smtp import SmtpServer
from tests.support.waiting import wait_until


@pytest.fixture
def spare():
    return Relay()


def test_mail_goes_to_the_second_relay_and_returns_to_the_first(rig, smtp, caplog):
    with SmtpServer() as second:
        smtp.stop()
        rig.start([smtp.url, second.url], max_attempts=1, retry_delay="1h")
        ids = rig.send_many(10)
        rig.wait_for("sent", *ids)
        assert len(second.mails) == 10
        assert len(logged(caplog)) == 1

        smtp.start()
        wait_until(lambda: rig.wait_for("sent", rig.send()) and smtp.mails, PATIENCE)
        through_the_second = len(second.mails)
        rig.wait_for("sent", *rig.send_many(10))
        assert (len(smtp.mails), len(second.mails)) == (11, through_the_second)


def test_a_busy_first_relay_is_waited_for(rig, smtp, spare):
    rig.send_many(20)
    assert rig.drain([f"{smtp.url}?connections=1", spare]) == DrainResult(sent=20)
    assert spare.calls == []


@pytest.mark.parametrize(
    "error", [PermanentRelayError("550"), RelayResult(deferred={ANN: "Full"}), NoAnswerError("?")], ids=repr
)
def test_a_certain_or_missed_answer_is_not_taken_to_the_next_relay(rig, relay, spare, error):
    relay.on(error)
    rig.send()
    rig.drain([relay, spare], retry_delay="1h")
    assert (len(relay.calls), spare.calls) == (1, [])


def test_a_relay_that_fails_every_mail_is_passed_over(rig, relay, spare):
    relay.on(TransientRelayError("500"))
    ids = rig.send_many(20)
    rig.start([relay, spare], retry_delay=0.1, max_attempts=6)
    rig.wait_for("sent", *ids)
    assert len(spare.accepted) == 20


def test_a_throttled_relay_is_left_alone_for_as_long_as_it_asks(rig, relay, spare):
    relay.on(RelayUnavailableError("quota", retry_after=3600))
    rig.send_many(10)
    assert rig.drain([relay, spare], threads=1) == DrainResult(sent=10)
    assert len(relay.calls) == 1


def test_an_unclear_refusal_goes_to_the_next_relay_at_once_and_counts_once(rig, relay, spare):
    relay.on(TransientRelayError("550"))
    spare.on(OSError("no"), times=1)
    mail_id = rig.send()
    assert rig.drain([relay, spare], retry_delay=0) == DrainResult(sent=1, deferred=1)
    assert (len(relay.calls), len(spare.calls), rig.record(mail_id).attempts) == (2, 2, 2)


def test_only_the_recipients_concerned_go_to_the_next_relay_and_the_others_are_stored_first(any_rig, smtp, spare, gate):
    smtp.on("rcpt", "550 5.7.1 Blocked", when=lambda step: step.argument == BOB)
    smtp.on("rcpt", "550 5.1.1 Unknown", when=lambda step: step.argument == EVA)
    spare.on(gate)
    mail_id = any_rig.client.send(mail(to=[ANN, BOB, EVA]))
    any_rig.start([smtp.url, spare], retry_delay="1h")
    gate.wait_for_arrival()
    assert any_rig.record(mail_id).recipients == {ANN: "sent", BOB: "pending", EVA: "refused"}
    gate.open()
    assert any_rig.wait_for("sent", mail_id)[0].recipients == {ANN: "sent", BOB: "sent", EVA: "refused"}
    assert [call.mail.recipients for call in spare.calls] == [(BOB,)]


def test_what_resend_cannot_carry_goes_through_smtp(rig, resend_server, smtp):
    rig.client.send(mail(to=[], bcc=BOB))
    rig.client.send(mail(to=[ANN, "zoë@example.com"]))
    assert rig.drain(["resend://", smtp.url], threads=1) == DrainResult(sent=2)
    assert [each.recipients for each in smtp.mails] == [[BOB], ["zoë@example.com"]]
    assert [each["to"] for each in resend_server.mails] == [[ANN]]


def test_what_resend_cannot_carry_waits_for_an_smtp_server_that_is_down(rig, resend_server, smtp):
    smtp.stop()
    mail_id = rig.client.send(mail(to=[], bcc=BOB))
    assert rig.drain(["resend://", smtp.url], max_attempts=1, retry_delay="1h") == DrainResult(deferred=1)
    assert rig.record(mail_id).attempts == 0


def test_what_no_relay_can_carry_fails(rig, resend_server, smtp):
    smtp.max_size, smtp.smtputf8 = 100_000, False
    whole, in_part = rig.client.send(large_mail(to=[], bcc=BOB)), rig.client.send(mail(to=[ANN, "zoë@example.com"]))
    assert rig.drain(["resend://", smtp.url]) == DrainResult(sent=1, failed=1)
    assert "takes at most 100,000" in rig.record(whole).last_error
    assert rig.record(in_part).recipients == {ANN: "sent", "zoë@example.com": "refused"}


def test_a_lone_mail_whose_answers_are_missed_is_taken_to_the_next_relay_at_last(rig, relay, spare):
    relay.on(NoAnswerError("504"))
    rig.send()
    assert rig.drain([relay, spare], retry_delay=0) == DrainResult(sent=1, deferred=3)
    assert (len(relay.calls), len(spare.calls)) == (3, 1)
