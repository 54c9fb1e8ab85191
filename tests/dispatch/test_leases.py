"""A mail is ours for as long as we hold it, and is left alone once it is not."""

import time

import pytest

from cloudmail import RelayUnavailableError
from tests.dispatch.rig import PATIENCE, Relay, large_mail
from tests.support.proxy import FORBIDDEN
from tests.support.waiting import wait_until

LEASE = 3


def assert_hidden_for_longer_than_a_lease(rig):
    until = time.monotonic() + 1.3 * LEASE
    while time.monotonic() < until:
        assert not rig.store.waiting.receive("normal", 32, LEASE).leases
        time.sleep(0.1)


@pytest.mark.parametrize("store_kind", ["sqlite", "postgres"])  # The chaos tests do this on Azure.
def test_leases_are_renewed_under_a_slow_relay_and_for_the_mail_behind_it(any_rig, relay, gate):
    relay.on(gate)
    ids = any_rig.send_many(2)
    any_rig.start(relay, threads=1, visibility_timeout=LEASE)
    any_rig.wait_for("processing", *ids)
    assert_hidden_for_longer_than_a_lease(any_rig)
    gate.open()
    any_rig.wait_for("sent", *ids)
    assert len(relay.calls) == 2


def test_waiting_for_the_rate_lets_no_lease_lapse(rig, relay):
    rig.start(relay, rate="1/h", visibility_timeout=LEASE)
    rig.wait_for("sent", rig.send())
    rig.wait_for("processing", rig.send())
    assert_hidden_for_longer_than_a_lease(rig)
    assert len(relay.calls) == 1


def test_waiting_out_a_throttle_lets_no_lease_lapse(rig, relay, gate):
    relay.on(RelayUnavailableError("429", retry_after=4), times=1)
    relay.on(gate)
    mail_id = rig.send()
    rig.start(relay, visibility_timeout=LEASE)
    relay.wait_for_calls(1)
    assert_hidden_for_longer_than_a_lease(rig)
    gate.open()
    assert rig.wait_for("sent", mail_id)[0].attempts == 1


@pytest.mark.parametrize("store_kind", ["azure", "postgres"])
def test_no_relay_call_starts_on_a_lease_that_lapsed_in_the_line(any_rig, link, relay, gate):
    relay.on(gate)
    ids = any_rig.send_many(2)
    cut_off = any_rig.start(relay, url=link.url, threads=1, visibility_timeout=2)
    gate.wait_for_arrival()
    scheduler = cut_off._runtime.scheduler
    wait_until(lambda: scheduler.waiting(), what="a mail in the line")
    link.cut()
    any_rig.start(Relay())
    any_rig.wait_for("sent", *ids)

    link.restore()
    gate.open()
    wait_until(lambda: scheduler.is_empty, PATIENCE)
    assert len(relay.calls) == 1


def test_no_relay_call_starts_on_a_lease_that_lapsed_while_the_mail_was_loading(azure_rig, azure_proxy, relay, gate):
    mail_id = azure_rig.client.send(large_mail())
    azure_proxy.inject(lambda _: None, when=lambda call: call.service == "blob", times=1)  # Its summary is read first.
    azure_proxy.inject(gate, when=lambda call: call.service == "blob")
    slow = azure_rig.start(relay, url=azure_proxy.connection_string, visibility_timeout=1)
    gate.wait_for_arrival()
    azure_proxy.inject(FORBIDDEN, when=lambda call: call.service == "queue")
    [lease] = wait_until(lambda: azure_rig.store.waiting.receive("normal", 1, 600).leases)
    assert lease.header.id == mail_id

    azure_proxy.heal()
    gate.open()
    slow.stop()
    assert relay.calls == []
