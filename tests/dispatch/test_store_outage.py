"""The dispatcher outlives its store."""

import pytest

from cloudmail import DrainResult
from tests.dispatch.rig import PATIENCE, large_mail, logged, wait_for_line
from tests.support.proxy import FORBIDDEN, LOSE_REPLY
from tests.support.waiting import wait_until


def test_mail_accepted_during_an_outage_is_recorded_afterwards_and_not_sent_again(any_rig, link, relay, gate, caplog):
    relay.on(gate)
    ids = any_rig.send_many(3)
    dispatcher = any_rig.start(relay, url=link.url, visibility_timeout=2)
    gate.wait_for_arrival(3)
    link.cut()
    gate.open()
    wait_for_line(caplog, "the store is unavailable")
    running = dispatcher._runtime.scheduler.jobs
    wait_until(lambda: all(job.mails[0].share_left < 0 for job in running()), what="the leases to lapse")

    link.restore()
    assert {record.attempts for record in any_rig.wait_for("sent", *ids)} == {1}
    wait_until(lambda: not any_rig.waiting(), PATIENCE)
    assert len(relay.calls) == 3
    assert sum("the store is unavailable" in line for line in logged(caplog)) == 1


@pytest.mark.parametrize("store_kind", ["azure", "postgres"])
def test_a_dispatcher_that_starts_in_an_outage_waits_for_the_store(any_rig, link, relay, caplog):
    mail_id = any_rig.send()
    link.cut()
    any_rig.start(relay, url=link.url)
    wait_for_line(caplog, "the store is unavailable")
    link.restore()
    any_rig.wait_for("sent", mail_id)
    wait_for_line(caplog, "the store works again")


@pytest.mark.parametrize("store_kind", ["postgres"])
def test_an_acceptance_that_a_stop_left_unrecorded_is_remembered_at_the_next_start(any_rig, link, relay, gate, caplog):
    relay.on(gate)
    mail_id = any_rig.send()
    dispatcher = any_rig.start(relay, url=link.url, visibility_timeout=2)
    gate.wait_for_arrival()
    link.cut()
    gate.open()
    dispatcher.stop(timeout=0.1)
    wait_for_line(caplog, f"sent {mail_id}")
    link.restore()
    assert any_rig.state(mail_id) == "processing"
    dispatcher.start()
    any_rig.wait_for("sent", mail_id)
    assert len(relay.calls) == 1


def test_without_its_blob_service_a_large_mail_waits_and_small_mail_flows(azure_rig, azure_proxy, relay):
    large = azure_rig.client.send(large_mail())
    with azure_proxy.inject(FORBIDDEN, when=lambda call: call.service == "blob"):
        azure_rig.start(relay, url=azure_proxy.connection_string, max_attempts=1, retry_delay=0)
        azure_rig.wait_for("sent", *azure_rig.send_many(3))
        wait_until(lambda: azure_proxy.count(service="blob") >= 2)
    assert azure_rig.wait_for("sent", large)[0].attempts == 1


def test_a_lost_answer_to_every_kind_of_write_repeats_no_mail(azure_rig, azure_proxy, relay):
    azure_rig.client.setup()
    azure_rig.client.send(large_mail())
    seen = set()

    def is_first_of_its_kind(call):
        kind = (call.service, call.method)
        return call.method != "GET" and kind not in seen and not seen.add(kind)

    azure_proxy.inject(LOSE_REPLY, when=is_first_of_its_kind)
    assert azure_rig.drain(relay, url=azure_proxy.connection_string) == DrainResult(sent=1)
    assert (len(relay.calls), azure_rig.waiting()) == (1, 0)
    assert {service for service, _ in seen} == {"queue", "table", "blob"}
