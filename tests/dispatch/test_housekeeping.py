from datetime import timedelta

import pytest

from cloudmail import PermanentRelayError
from tests.dispatch.rig import about, wait_for_line


@pytest.mark.parametrize("store_kind", ["sqlite", "postgres"])
def test_old_records_go_and_waiting_and_failed_mail_stay(any_rig, relay, caplog):
    relay.on(PermanentRelayError("550"), when=about("Bad"))
    failed, waiting = any_rig.send("Bad"), any_rig.send(send_at=timedelta(days=1))
    any_rig.drain(relay)
    sent = any_rig.send()
    any_rig.start(relay, retention=0.5)
    wait_for_line(caplog, "housekeeping deleted 1 records")
    assert [any_rig.state(each) for each in (sent, failed, waiting)] == [None, "failed", "pending"]


def test_on_azure_a_record_stays_eight_days_whatever_the_retention(azure_rig, relay, caplog):
    dispatcher = azure_rig.start(relay, retention=1, visibility_timeout=1)
    [record] = azure_rig.wait_for("sent", azure_rig.send())
    wait_for_line(caplog, "housekeeping: ")
    assert azure_rig.state(record.id) == "sent"

    storage = dispatcher._store.resources
    today = storage.clock
    storage.clock = lambda: today() + timedelta(days=9).total_seconds()
    wait_for_line(caplog, "housekeeping deleted 1 records")
    assert azure_rig.state(record.id) is None
