"""No thread dies silently, and none is held for ever."""

import logging
from operator import attrgetter

import pytest

from cloudmail import DrainResult, StoreError
from tests.dispatch.rig import about, logged, wait_for_line


class UnprintableError(Exception):
    def __str__(self):
        raise ValueError


@pytest.mark.parametrize("error", [SystemExit(1), KeyboardInterrupt(), MemoryError(), UnprintableError()], ids=repr)
def test_whatever_a_relay_raises_costs_one_attempt(rig, relay, error):
    relay.on(error, times=1)
    mail_id = rig.send()
    assert rig.drain(relay, threads=1, retry_delay=0) == DrainResult(sent=1, deferred=1)
    assert rig.record(mail_id).last_error.startswith(type(error).__name__)


def test_a_relay_that_returns_a_coroutine_has_sent_nothing(rig, relay, caplog):
    async def send():
        pass

    relay.on(lambda _: send())
    mail_id = rig.send()
    rig.start(relay, retry_delay="1h")
    wait_for_line(caplog, "coroutine")
    assert rig.wait_for("pending", mail_id)[0].attempts == 0


def break_once(monkeypatch, owner, name):
    real, errors = getattr(owner, name), [RuntimeError("it quotes a password")]

    def broken(*arguments, **options):
        if errors:
            raise errors.pop()
        return real(*arguments, **options)

    monkeypatch.setattr(owner, name, broken)


@pytest.mark.parametrize(
    ("thread", "part", "method"),
    [
        ("intake", "_store.waiting", "receive"),
        ("worker", "_unrecorded", "added_to"),
        ("housekeeping", "_store.maintenance", "purge"),
    ],
)
def test_a_thread_that_meets_a_bug_says_so_and_carries_on(rig, relay, caplog, monkeypatch, thread, part, method):
    dispatcher = rig.dispatcher(relay, threads=1, visibility_timeout=1, retention=2)
    break_once(monkeypatch, attrgetter(part)(dispatcher), method)
    rig.send()
    dispatcher.start()
    wait_for_line(caplog, f"cloudmail-{thread} met an unexpected RuntimeError")
    wait_for_line(caplog, "housekeeping deleted 1 records")
    assert len(relay.accepted) == 1
    assert len(logged(caplog, logging.ERROR)) == 1
    assert "password" not in caplog.text


def test_a_hung_call_costs_one_attempt_and_its_thread_is_replaced(rig, relay, gate):
    relay.on(gate, when=about("Hangs"))
    hangs, follows = rig.send("Hangs"), rig.send("Follows")
    assert rig.drain(relay, threads=1, relay_timeout=1, retry_delay="1h") == DrainResult(sent=1, deferred=1)
    record = rig.record(hangs)
    assert (record.state, record.attempts, rig.state(follows)) == ("pending", 1, "sent")
    assert "did not answer" in record.last_error
    assert not rig.client.cancel(hangs)


def test_a_hung_call_that_is_accepted_after_all_spares_the_second_copy(any_rig, relay, gate, caplog):
    relay.on(gate)
    mail_id = any_rig.send()
    any_rig.start(relay, relay_timeout=0.2, retry_delay="1h")
    wait_for_line(caplog, f"deferred {mail_id}")
    gate.open()
    any_rig.wait_for("sent", mail_id)
    assert len(relay.calls) == 1


def test_a_relay_that_cannot_be_closed_does_not_spoil_the_stop(rig, relay, caplog):
    relay.close = lambda: 1 / 0
    rig.start(relay).stop()
    assert "ZeroDivisionError" in logged(caplog)[0]


def test_a_drain_ends_when_receiving_keeps_meeting_a_bug(rig, relay, monkeypatch):
    monkeypatch.setattr(type(rig.store.waiting), "receive", lambda *_: 1 / 0)
    with pytest.raises(StoreError, match="ZeroDivisionError"):
        rig.drain(relay)
