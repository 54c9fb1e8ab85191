import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from cloudmail import (
    DrainResult,
    PermanentRelayError,
    RelayUnavailableError,
    TransientRelayError,
)
from tests.dispatch.rig import PATIENCE, Relay, about, logged
from tests.support.loopback import HOST, free_port
from tests.support.waiting import wait_until


def test_stop_finishes_relay_calls_and_releases_the_rest_unharmed(any_rig, relay, gate):
    relay.on(gate)
    ids = any_rig.send_many(6)
    dispatcher = any_rig.start(relay, threads=2, visibility_timeout="1h")
    gate.wait_for_arrival(2)
    wait_until(lambda: [any_rig.state(each) for each in ids].count("processing") > 2)
    with ThreadPoolExecutor(1) as pool:
        stopping = pool.submit(dispatcher.stop)
        wait_until(lambda: [any_rig.state(each) for each in ids].count("processing") == 2)
        assert not stopping.done()
        gate.open()
    assert (len(relay.calls), relay.closed) == (2, 1)
    assert any_rig.drain(Relay()) == DrainResult(sent=4)
    assert {any_rig.record(each).attempts for each in ids} == {1}


def test_stop_waits_no_longer_than_told_and_a_late_acceptance_is_still_recorded(rig, relay, gate, caplog):
    relay.on(gate)
    mail_id = rig.send()
    dispatcher = rig.start(relay)
    gate.wait_for_arrival()
    dispatcher.stop(timeout=0.1)
    assert "unfinished" in logged(caplog)[0]
    assert rig.state(mail_id) == "processing"
    gate.open()
    rig.wait_for("sent", mail_id)


def test_a_dispatcher_starts_again_after_a_stop_and_leaves_no_thread_behind(rig, relay):
    before = set(threading.enumerate())
    dispatcher = rig.dispatcher(relay, health_port=0)
    dispatcher.stop()
    for _ in range(2):
        with dispatcher:
            dispatcher.start()
            rig.wait_for("sent", rig.send())
    wait_until(lambda: set(threading.enumerate()) <= before, what="the threads to end")


def test_a_drain_counts_each_outcome_and_leaves_what_is_not_due(any_rig, relay):
    relay.on(PermanentRelayError("550"), when=about("Bad"))
    relay.on(TransientRelayError("451"), when=about("Later"))
    any_rig.send("Tomorrow", send_at=timedelta(days=1))
    any_rig.send("Stale", expires_at=timedelta(seconds=-1))
    any_rig.client.cancel(any_rig.send("Cancelled"))
    for subject, priority in [("Bad", "high"), ("Later", "normal"), ("Good", "normal"), ("Good", "low")]:
        any_rig.send(subject, priority=priority)
    dispatcher = any_rig.dispatcher(relay, retry_delay="1h")
    assert dispatcher.drain() == DrainResult(sent=2, failed=1, expired=1, deferred=1)
    assert dispatcher.drain() == DrainResult()
    assert (sorted(relay.subjects), any_rig.waiting(), relay.closed) == (["Bad", "Good", "Good", "Later"], 2, 0)


def test_a_drain_reaches_due_mail_behind_batches_of_scheduled_mail(azure_rig, relay):
    azure_rig.send_many(9, send_at=timedelta(days=1))
    azure_rig.send("Due")
    assert azure_rig.drain(relay, batch_size=2) == DrainResult(sent=1)


def test_a_drain_that_runs_out_of_time_releases_its_mail(rig, relay):
    rig.send_many(5)
    first = rig.dispatcher(relay, rate="1/h", visibility_timeout="1h").drain(timeout=0.3)
    assert first.sent <= 1
    assert rig.drain(relay).sent == 5 - first.sent


def test_a_drain_leaves_a_started_dispatcher_running(rig, relay):
    dispatcher = rig.start(relay)
    mail_id = rig.send()
    dispatcher.drain(PATIENCE)
    assert rig.state(mail_id) == "sent"
    rig.wait_for("sent", rig.send())


def test_a_dispatcher_that_is_started_during_a_drain_outlives_it(rig, relay, gate):
    relay.on(gate)
    rig.send()
    dispatcher = rig.dispatcher(relay)
    with ThreadPoolExecutor(1) as pool, gate:
        pool.submit(dispatcher.drain)
        gate.wait_for_arrival()
        dispatcher.start()
    assert dispatcher._runtime is not None
    rig.wait_for("sent", rig.send())


def test_a_drain_raises_when_every_relay_is_down_and_counts_no_attempt(any_rig, relay):
    ids = any_rig.send_many(3)
    relay.on(RelayUnavailableError("the quota is used up"))
    with pytest.raises(RelayUnavailableError, match="the quota is used up"):
        any_rig.drain([f"smtp://{HOST}:{free_port()}", relay])
    assert {(record.state, record.attempts) for record in map(any_rig.record, ids)} == {("pending", 0)}


def test_a_drain_does_not_walk_a_whole_backlog_into_a_dead_relay(rig, relay):
    rig.send_many(300)
    relay.on(RelayUnavailableError("down"))
    with pytest.raises(RelayUnavailableError):
        rig.drain(relay)
    assert len(relay.calls) < 20
    assert rig.drain(Relay()).sent >= 280
