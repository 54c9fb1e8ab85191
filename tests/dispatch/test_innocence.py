"""A lease that lapses through no fault of the mail never fails it as a crasher."""

import pytest

from cloudmail import TransientRelayError
from tests.dispatch.rig import PATIENCE, Relay
from tests.stores.rig import Held
from tests.support.dispatchers import DispatcherProcess
from tests.support.script import Gate
from tests.support.waiting import wait_until


def take(rig):
    [lease] = wait_until(lambda: rig.store.waiting.receive("normal", 1, 600).leases, PATIENCE, 0.1)
    return Held(rig.store, lease)


def after_crashes(rig, count, alone=0):
    """A mail whose lease has lapsed so often, that many times while it was handled alone."""
    mail_id = rig.send()
    for _ in range(count):
        lease = take(rig)
        lease.renew(0, lease.header.progress.but(alone=alone))
    return mail_id


@pytest.mark.parametrize("store_kind", ["azure", "sqlite"])
def test_a_stop_that_is_followed_by_a_kill(any_rig, smtp, gate):
    mail_id = after_crashes(any_rig, 3, alone=1)
    with smtp.on("rcpt", gate):
        flags = {"store": any_rig.url, "queue": any_rig.queue, "relay": smtp.url, "visibility_timeout": 2}
        with DispatcherProcess(**flags) as process:
            gate.wait_for_arrival(timeout=PATIENCE)
            assert stored_alone(any_rig, mail_id) == 2
            process.signal_to_stop()
            wait_until(lambda: stored_alone(any_rig, mail_id) == 1)
    any_rig.start(smtp.url)
    any_rig.wait_for("sent", mail_id)


def stored_alone(rig, mail_id):
    if hasattr(rig.store, "resources"):
        return rig.store.resources.ledger.get(mail_id).row.progress.alone
    with rig.store._database.begin() as connection:
        return connection.exec_driver_sql("SELECT alone FROM cloudmail_outbox").scalar()


def test_an_outage_that_lapses_the_lease_of_a_mail_handled_alone(any_rig, link, relay, caplog):
    mail_id = after_crashes(any_rig, 3, alone=1)
    with Gate(TransientRelayError("451")) as gate:
        relay.on(gate, times=1)
        dispatcher = any_rig.start(relay, url=link.url, visibility_timeout=1, retry_delay=0.1)
        gate.wait_for_arrival()
        link.cut()
        wait_until(lambda: dispatcher._runtime.scheduler.jobs()[0].mails[0].share_left < 0)
    wait_until(lambda: "the store is unavailable" in caplog.text, PATIENCE)
    link.restore()
    any_rig.wait_for("sent", mail_id)


@pytest.mark.parametrize("store_kind", ["azure", "postgres"])
def test_a_worker_that_was_cut_off_revives_the_mail_that_another_has_failed(any_rig, link, relay):
    mail_id = after_crashes(any_rig, 3, alone=1)
    with Gate(TransientRelayError("451")) as gate:
        relay.on(gate, times=1)
        any_rig.start(relay, url=link.url, visibility_timeout=1)
        gate.wait_for_arrival()
        link.cut()
        any_rig.start(Relay())
        assert "crashed" in any_rig.wait_for("failed", mail_id)[0].last_error
    link.restore()
    any_rig.wait_for("sent", mail_id)
