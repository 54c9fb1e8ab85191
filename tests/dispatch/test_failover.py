import pytest

from cloudmail import DrainResult, PermanentRelayError, RelayUnavailableError, TransientRelayError
from tests.dispatch.rig import PATIENCE, Relay, logged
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


@pytest.mark.parametrize("error", [PermanentRelayError("550"), TransientRelayError("451")], ids=repr)
def test_an_answer_about_one_mail_is_not_taken_to_the_next_relay(rig, relay, spare, error):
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


def test_a_lone_mail_that_keeps_failing_is_taken_to_the_next_relay(rig, relay, spare):
    relay.on(TransientRelayError("503"))
    rig.send()
    assert rig.drain([relay, spare], retry_delay=0) == DrainResult(sent=1, deferred=3)
    assert (len(relay.calls), len(spare.calls)) == (3, 1)
