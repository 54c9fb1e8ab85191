"""Which mail goes when: priorities, schedules, expiry, the rate, and polling."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from cloudmail import DrainResult, RelayUnavailableError, TransientRelayError
from cloudmail.dispatch.options import Timings
from tests.dispatch.rig import PATIENCE, logged
from tests.support.waiting import wait_until


def test_high_mail_overtakes_a_backlog(any_rig, relay, gate):
    relay.on(gate)
    any_rig.send_many(40)
    dispatcher = any_rig.start(relay, threads=1)
    gate.wait_for_arrival()
    any_rig.send("Urgent", priority="high")
    waiting = dispatcher._runtime.scheduler.waiting
    wait_until(lambda: any(held.header.priority == "high" for held in waiting()), what="the urgent mail")
    gate.open()
    relay.wait_for_calls(2)
    assert relay.subjects[:2] == ["Bulk", "Urgent"]


def test_no_priority_is_starved(rig, relay):
    relay.on(lambda _: time.sleep(0.002))
    rig.send_many(400, "High", priority="high")
    rig.send_many(100, "Normal")
    rig.send("Low", priority="low")
    rig.drain(relay, threads=1)
    first = relay.subjects[:300]
    assert "Low" in first
    assert first.count("High") > first.count("Normal") > 10


def test_urgent_mail_takes_the_next_turn_under_a_rate(rig, relay):
    rig.send_many(100, priority="low")
    rig.start(relay, rate="2/s")
    relay.wait_for_calls(1)
    urgent = rig.send("Urgent", priority="high")
    wait_until(lambda: rig.state(urgent) != "pending")
    started = len(relay.calls)
    rig.wait_for("sent", urgent)
    assert relay.subjects.index("Urgent") <= started + 1


def test_urgent_mail_goes_first_after_a_throttle(rig, relay):
    relay.on(RelayUnavailableError("429", retry_after=2), times=1)
    rig.send_many(50, priority="low")
    rig.start(relay, threads=1)
    relay.wait_for_calls(1)
    urgent = rig.send("Urgent", priority="high")
    wait_until(lambda: rig.state(urgent) != "pending")
    started = len(relay.calls)
    rig.wait_for("sent", urgent)
    assert relay.subjects.index("Urgent") <= started + 1


def test_the_rate_holds_across_threads(rig, relay):
    rig.send_many(11)
    began_at = time.time()
    assert rig.drain(relay, rate="10/s").sent == 11
    assert all(call.time >= began_at + number / 10 for number, call in enumerate(relay.calls))


def test_a_connection_limit_is_kept_and_holds_no_urgent_mail_behind_bulk(rig, smtp, gate):
    smtp.on("dot", gate)
    rig.send_many(20)
    dispatcher = rig.start(f"{smtp.url}?connections=1", threads=8)
    gate.wait_for_arrival()
    rig.send("Urgent", priority="high")
    waiting = dispatcher._runtime.scheduler.waiting
    wait_until(lambda: any(held.header.priority == "high" for held in waiting()), what="the urgent mail")
    gate.open()
    assert smtp.wait_for(21)[1].message["Subject"] == "Urgent"
    assert smtp.connections == 1


def test_scheduled_mail_is_never_early(any_rig, relay):
    any_rig.start(relay)
    send_at = datetime.now(UTC) + timedelta(seconds=1.2)
    [record] = any_rig.wait_for("sent", any_rig.send(send_at=send_at))
    assert relay.calls[0].time >= send_at.timestamp()
    assert record.attempts == 1


def test_mail_that_expires_while_it_waits_for_a_thread_is_not_sent(rig, relay, gate):
    relay.on(gate)
    rig.send("First")
    rig.start(relay, threads=1)
    gate.wait_for_arrival()
    [record] = rig.wait_for("processing", rig.send("Link", expires_at=timedelta(seconds=1)))
    wait_until(lambda: datetime.now(UTC) > record.expires_at)
    gate.open()
    rig.wait_for("expired", record.id)
    assert relay.subjects == ["First"]


def test_mail_expires_on_time_in_the_middle_of_a_long_backoff(any_rig, relay):
    relay.on(TransientRelayError("451"))
    any_rig.start(relay, retry_delay="1h")
    any_rig.wait_for("expired", any_rig.send(expires_at=timedelta(seconds=1.5)))
    assert len(relay.calls) <= 1


def test_expired_mail_needs_no_relay_and_no_turn_under_the_rate(rig, relay):
    rig.send_many(20, expires_at=timedelta(seconds=-1))
    assert rig.drain(relay, rate="1/h") == DrainResult(expired=20)


def test_an_idle_dispatcher_writes_only_its_report_to_azure(azure_rig, azure_proxy, relay):
    azure_rig.drain(relay)
    azure_rig.start(relay, url=azure_proxy.connection_string)
    wait_until(lambda: azure_proxy.count(service="queue") >= 20, PATIENCE)
    assert [call.service for call in azure_proxy.calls if call.method != "GET"] == ["table"]  # Its report.
    assert azure_proxy.count(service="table") <= 8  # A few more where other tests have left a list and rules.
    azure_rig.wait_for("sent", azure_rig.send())


@pytest.mark.parametrize("store_kind", ["sqlite", "postgres"])
def test_an_idle_dispatcher_notices_mail_without_its_polls(any_rig, relay):
    dispatcher = any_rig.start(relay, _timings=Timings(poll_despite_peeks=3600))
    wait_until(lambda: dispatcher._runtime.health.has_ever_answered)
    for priority in ("high", "normal", "low", "high"):
        any_rig.wait_for("sent", any_rig.send(priority=priority))


def test_the_polls_carry_on_where_the_peek_fails(rig, relay, caplog):
    dispatcher = rig.dispatcher(relay)
    dispatcher._store.waiting._due_priorities_query = "SELECT no_such_column"
    dispatcher.start()
    for _ in range(2):
        rig.wait_for("sent", rig.send())
    assert logged(caplog) == []
