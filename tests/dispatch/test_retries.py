"""Each kind of answer, from the relay to the record."""

from datetime import UTC, datetime, timedelta

import pytest

from cloudmail import DrainResult, PermanentRelayError, RelayResult, TransientRelayError
from tests.dispatch.rig import ANN, BOB, EVA, about, large_mail, mail
from tests.support.script import DROP


def test_a_mail_stays_queued_while_its_relay_call_runs(any_rig, relay, gate):
    relay.on(gate)
    mail_id = any_rig.send()
    dispatcher = any_rig.start(relay)
    gate.wait_for_arrival()
    assert (any_rig.state(mail_id), any_rig.waiting(), any_rig.client.cancel(mail_id)) == ("processing", 1, False)
    gate.open()
    dispatcher.stop()
    assert (any_rig.state(mail_id), any_rig.waiting()) == ("sent", 0)


def test_a_retry_waits_for_its_delay_and_carries_the_same_bytes(any_rig, relay):
    relay.on(TransientRelayError("451 Later"), times=1)
    relay.on(RelayResult(provider_id="Q7"))
    mail_id = any_rig.client.send(large_mail())
    any_rig.start(relay, retry_delay=0.5)
    [record] = any_rig.wait_for("sent", mail_id)
    first, second = relay.calls
    assert second.time - first.time >= 0.4
    assert first.mail.as_bytes() == second.mail.as_bytes()
    assert (record.attempts, record.provider_id) == (2, "Q7")


def test_mails_that_fail_together_do_not_come_back_together(rig, relay):
    relay.on(RelayResult(deferred={ANN: "450 Greylisted"}))
    ids = rig.send_many(30)
    began_at = datetime.now(UTC)
    assert rig.drain(relay, retry_delay=1000) == DrainResult(deferred=30)
    times = sorted(rig.record(mail_id).next_attempt_at for mail_id in ids)
    assert began_at + timedelta(seconds=800) <= times[0]
    assert times[-1] <= datetime.now(UTC) + timedelta(seconds=1200)
    assert times[-1] - times[0] > timedelta(seconds=150)


def test_a_mail_fails_when_its_attempts_run_out_and_can_be_retried(any_rig, relay):
    relay.on(OSError("no route"), times=3)
    mail_id = any_rig.client.send(large_mail())
    assert any_rig.drain(relay, retry_delay=0, max_attempts=3) == DrainResult(deferred=2, failed=1)
    record = any_rig.record(mail_id)
    assert (record.state, record.attempts, record.last_error) == ("failed", 3, "OSError: no route")
    assert any_rig.store.records.retry(mail_id)
    assert any_rig.drain(relay) == DrainResult(sent=1)
    assert relay.calls[-1].mail.as_bytes() == relay.calls[0].mail.as_bytes()


def test_a_permanent_error_fails_the_mail_at_once_and_no_other(rig, relay):
    relay.on(PermanentRelayError("550 Never"), when=about("Bad"))
    bad = rig.send_many(10, "Bad")
    rig.send("Good")
    assert rig.drain(relay) == DrainResult(sent=1, failed=10)
    assert {(rig.record(each).attempts, rig.record(each).last_error) for each in bad} == {(1, "550 Never")}


def test_only_the_deferred_recipient_is_tried_again_even_by_another_dispatcher(any_rig, smtp):
    smtp.on("rcpt", "450 4.2.0 Greylisted", when=lambda step: step.argument == BOB, times=1)
    smtp.on("rcpt", "550 5.1.1 Unknown", when=lambda step: step.argument == EVA, times=1)
    mail_id = any_rig.client.send(mail(to=[ANN, BOB], bcc=EVA))
    with any_rig.dispatcher(smtp.url, retry_delay=0, rate="1/h"):  # The rate leaves the retry to the next one.
        smtp.wait_for(1)
    assert any_rig.record(mail_id).recipients == {ANN: "sent", BOB: "pending", EVA: "refused"}

    assert any_rig.drain(smtp.url) == DrainResult(sent=1)
    assert [received.recipients for received in smtp.mails] == [[ANN], [BOB]]
    assert smtp.mails[0].raw == smtp.mails[1].raw
    assert any_rig.record(mail_id).recipients == {ANN: "sent", BOB: "sent", EVA: "refused"}


def test_a_result_names_its_exceptions_in_any_letter_case(rig, relay):
    relay.on(RelayResult(refused={BOB.upper(): "550 No"}, deferred={EVA: "450 Later", "other@example.com": "?"}))
    mail_id = rig.client.send(mail(to=[ANN, BOB, EVA]))
    rig.drain(relay)
    record = rig.record(mail_id)
    assert record.recipients == {ANN: "sent", BOB: "refused", EVA: "pending"}
    assert record.last_error == f"{BOB}: 550 No; {EVA}: 450 Later"


def test_a_mail_that_everyone_refuses_fails(rig, smtp):
    smtp.on("rcpt", "550 5.1.1 Unknown")
    mail_id = rig.client.send(mail(to=[ANN, BOB]))
    assert rig.drain(smtp.url) == DrainResult(failed=1)
    assert rig.record(mail_id).recipients == {ANN: "refused", BOB: "refused"}


def test_a_stale_connection_costs_no_attempt(rig, smtp):
    rig.start(smtp.url, max_attempts=1)
    rig.wait_for("sent", rig.send())
    smtp.drop_connections()
    [record] = rig.wait_for("sent", rig.send())
    assert (record.attempts, record.last_error, smtp.connections) == (1, None, 2)


def test_a_mail_whose_answer_was_missed_cannot_be_cancelled(rig, smtp):
    smtp.on("dot", DROP)
    mail_id = rig.send()
    assert rig.drain(smtp.url, retry_delay="1h") == DrainResult(deferred=1)
    assert not rig.client.cancel(mail_id)


@pytest.mark.parametrize("result", [True, "queued", {"id": 1}, RelayResult(provider_id=7, refused=None)], ids=repr)
def test_whatever_a_relay_returns_means_accepted(rig, relay, result):
    relay.on(result)
    rig.send()
    assert rig.drain(relay, retry_delay=0) == DrainResult(sent=1)
