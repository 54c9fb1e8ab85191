"""The queues and the container: sizes, requests, permissions and outages."""

import base64
import logging
import traceback
from datetime import timedelta

import pytest
from azure.core.exceptions import HttpResponseError

from cloudmail import ConfigurationError, EmailDispatcher, MailState, StoreError
from cloudmail.errors import LeaseLostError, UnreadableMailError
from cloudmail.scrub import MAX_REASON_BYTES
from cloudmail.stores.azure import service, transport
from cloudmail.stores.azure import ticket as tickets
from cloudmail.stores.base import Query
from tests.stores.rig import DAY, deliver, fail, lapse, large_mail, mail, noise, opened
from tests.support.proxy import BUSY, DARK, FORBIDDEN, LOSE_REPLY
from tests.support.script import Gate
from tests.support.waiting import wait_until
from tests.support.web import Response


def is_creation(call):
    is_queue_or_container = call.service != "table" and call.method == "PUT" and call.path.count("/") == 1
    return is_queue_or_container or call.path == "/Tables"


def attachment(received):
    [part] = received.message.iter_attachments()
    return part.get_content()


@pytest.fixture
def direct(azure_url, make_rig):
    return make_rig(azure_url)


@pytest.fixture
def no_ledger(azure_proxy, make_rig):
    return make_rig(azure_proxy.connection_string, ledger=False)


@pytest.fixture
def raw_queue(azurite, azure_url, queue):
    with azurite.queues() as queues:
        yield queues.create_queue(queue)


@pytest.fixture
def leftovers(azurite, queue):
    return lambda: (azurite.depth(queue), azurite.blob_names(queue))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(service, "_RETRY_FOR", 0.1)


# Sizes


def test_a_queue_message_holds_exactly_what_the_ticket_assumes(raw_queue):
    raw_queue.send_message(base64.b64encode(bytes(tickets.MAX_BYTES)).decode())
    with pytest.raises(HttpResponseError) as refusal:
        raw_queue.send_message(base64.b64encode(bytes(tickets.MAX_BYTES + 1)).decode())
    assert refusal.value.status_code == 413


def test_the_largest_inline_mail_has_room_for_the_largest_ticket(direct, leftovers):
    direct.send(large_mail(), expires_at=timedelta(days=1), send_at=timedelta(0))
    header = direct.take().header
    ticket = tickets.Ticket(header, ledger=False)
    payload = noise(next(size for size in range(tickets.MAX_BYTES, 0, -1) if tickets.fits(ticket, bytes(size))))
    direct.store.storage.queues["low"].put(tickets.encode(ticket, payload))

    text, many = "x" * MAX_REASON_BYTES, 2**40
    counters = {"attempts": many, "crashes": many, "alone": many, "rebuffed_at": 1.5, "doubtful": True}
    direct.take("low").release(header.progress.but(last_error=text, provider_id=text, **counters), 0)
    lease = direct.take("low")
    assert (lease.load(), lease.header.progress.last_error) == (payload, text)


def test_sizes_on_both_sides_of_the_boundary_arrive_whole_after_a_refusal(direct, smtp, leftovers):
    sizes = [1, *range(47_000, 48_000, 100), 49_151, 49_152, 49_153, 65_535, 65_536, 65_537, 2**20 + 1]
    for size in sizes:
        direct.send(large_mail(size, to=f"{size}@example.com"))
        smtp.on(
            "rcpt", "450 " + "Later. " * 100, when=lambda step, s=size: step.argument == f"{s}@example.com", times=1
        )
    assert 7 < len(leftovers()[1]) < 17, "the boundary should lie among the sizes in steps of 100"

    result = direct.drain(smtp.url, retry_delay=0)
    assert (result.deferred, result.sent, leftovers()) == (len(sizes), len(sizes), (0, []))
    assert {received.recipients[0]: attachment(received) for received in smtp.mails} == {
        f"{size}@example.com": noise(size) for size in sizes
    }


def test_forty_megabytes_arrive_whole_after_a_failure_and_a_retry(direct, smtp, leftovers):
    size = 40 * 2**20
    mail_id = direct.send(large_mail(size))
    smtp.on("rcpt", "450 Later", times=1)
    assert direct.drain(smtp.url, max_attempts=1).failed == 1
    assert leftovers() == (0, [f"failed/{mail_id}"])
    direct.store.retry(mail_id)
    assert (direct.drain(smtp.url).sent, leftovers()) == (1, (0, []))
    encoded = smtp.mails[0].raw.partition(b"noise.bin")[2].partition(b"\r\n\r\n")[2].partition(b"\r\n--")[0]
    is_whole = base64.b64decode(encoded) == noise(size)
    assert is_whole


def test_a_message_is_on_the_queue_during_its_relay_call_and_returns_after_a_refusal(direct, smtp, leftovers):
    mail_id = direct.send()
    with EmailDispatcher(direct.url, smtp.url, queue=direct.queue, retry_delay=0), Gate("451 Later") as gate:
        smtp.on("data", gate, times=1)
        gate.wait_for_arrival()
        assert (leftovers(), direct.state(mail_id)) == ((1, []), "processing")
        gate.open()
        smtp.wait_for(1)
    assert (leftovers(), direct.client.status(mail_id).attempts) == ((0, []), 2)


# Requests


def test_a_send_is_one_request_and_its_message_never_expires(azure, azure_proxy, raw_queue):
    azure.send()
    assert [(call.service, call.method) for call in azure_proxy.calls] == [("queue", "POST")]
    assert raw_queue.peek_messages()[0].expires_on.year == 9999


def test_a_batch_of_new_mail_is_one_receive_and_one_table_transaction(azure, azure_proxy):
    azure.client.setup()
    azure.client.send_many([mail()] * 5)
    azure_proxy.calls.clear()
    assert len(azure.due()) == 5
    assert [call.service for call in azure_proxy.calls] == ["queue", "table"]


def test_what_is_missing_is_created_on_first_use_with_no_other_call_to_the_account(azure, azure_proxy, queue, smtp):
    EmailDispatcher(azure.url, smtp.url, queue=queue)
    assert azure_proxy.calls == []
    azure.send(large_mail())
    created = [(call.service, call.path) for call in azure_proxy.calls if is_creation(call)]
    assert created == [("blob", f"/{queue}"), ("queue", f"/{queue}")]
    assert azure.drain(smtp.url).sent == 1
    assert all(
        call.path.startswith((f"/{queue}", "/cloudmail", "/$batch")) or is_creation(call) for call in azure_proxy.calls
    )


def test_a_missing_table_is_created_by_the_first_claim(azure, azure_proxy):
    missing = Response.of_json({"odata.error": {"code": "TableNotFound", "message": {"value": "No"}}}, 404)
    azure.send()
    azure_proxy.inject(missing, when=lambda call: call.service == "table", times=1)
    azure.take()
    assert azure_proxy.count(path="/Tables") == 1


def test_nothing_is_created_where_all_exists(azure, azure_proxy, smtp):
    azure.client.setup()
    azure_proxy.calls.clear()
    azure.send(large_mail())
    assert azure.drain(smtp.url).sent == 1
    assert not any(map(is_creation, azure_proxy.calls))


def test_a_sender_that_may_not_create_its_queue_is_told_to_run_setup(azure, azure_proxy):
    azure_proxy.inject(FORBIDDEN, when=is_creation)
    with pytest.raises(StoreError, match=f"queue {azure.queue} is missing, so run `cloudmail setup`"):
        azure.send()


def test_a_worker_that_may_not_create_a_missing_queue_serves_the_others(azure, azure_proxy, direct, smtp, caplog):
    direct.store.storage.ledger.create()
    direct.send()
    azure_proxy.inject(FORBIDDEN, when=is_creation)
    assert azure.drain(smtp.url).sent == 1
    warnings = [record.message for record in caplog.records if record.levelno >= logging.WARNING]
    assert ["cloudmail setup" in warning for warning in warnings] == [True, True]

    assert azure.due("high") == []
    mail_id = direct.send(priority="high")
    assert azure.take("high").header.id == mail_id


def test_transaction_is_refused(azure, azure_proxy):
    with pytest.raises(ConfigurationError, match="transaction needs a SQL store"):
        azure.send(transaction=object())
    assert azure_proxy.calls == []


def test_a_schedule_of_forty_days_hops_and_spends_nothing(direct, monkeypatch):
    lane = direct.store.storage.queues["normal"]
    hide, hops = lane.hide, []

    def hide_and_skip_to_the_end(message_id, receipt, seconds, text):
        receipt = hide(message_id, receipt, seconds, text)
        assert lane.peek() == []
        hops.append(min(seconds, 7 * DAY))
        direct.skip_ahead(hops[-1])
        return hide(message_id, receipt, 0, None)

    monkeypatch.setattr(lane, "hide", hide_and_skip_to_the_end)
    mail_id = direct.send(large_mail(), send_at=timedelta(days=40))
    for _ in range(6):
        assert (direct.due(), direct.state(mail_id)) == ([], "pending")
    lease = direct.take()
    progress = lease.header.progress
    assert [round(hop / DAY) for hop in hops] == [7, 7, 7, 7, 7, 5]
    assert (progress.attempts, progress.crashes, progress.doubtful, opened(lease)) == (0, 0, False, large_mail())


# Without the ledger


def test_mail_without_the_ledger_fails_and_is_listed_retried_and_purged_with_no_table(no_ledger, azure_proxy, smtp):
    no_ledger.client.setup()
    small, large = no_ledger.send(), no_ledger.send(large_mail(tags={"kind": "large"}))
    with smtp.on("rcpt", "550 Žádný takový"):
        assert no_ledger.drain(smtp.url).failed == 2
    assert no_ledger.listed() == no_ledger.listed(state=MailState.FAILED) == [large, small]
    [record] = no_ledger.store.records(Query(tags={"kind": "large"}))
    assert (record.subject, "Žádný takový" in record.last_error) == ("Hello", True)

    assert [no_ledger.store.retry(large), no_ledger.store.retry(large)] == [True, False]
    no_ledger.skip_ahead(9 * DAY)
    assert sum(purged.blobs for purged in no_ledger.purge(failed=True)) == 1
    assert no_ledger.drain(smtp.url).sent == 1
    assert (attachment(smtp.mails[0]), no_ledger.listed()) == (noise(100_000), [])
    for check in no_ledger.store.checks():
        check.run()
    assert azure_proxy.count(service="table") == 0


def test_without_the_ledger_a_lost_lease_leaves_the_blob_to_the_next_holder(no_ledger, leftovers):
    no_ledger.send(large_mail())
    lapse(stale := no_ledger.take())
    current = no_ledger.take()
    with pytest.raises(LeaseLostError):
        deliver(stale)
    assert opened(current) == large_mail()
    deliver(current)
    assert leftovers() == (0, [])


def test_without_the_ledger_a_delete_whose_reply_was_lost_still_cleans_up(no_ledger, azure_proxy, leftovers):
    no_ledger.send(large_mail())
    lease = no_ledger.take()
    azure_proxy.inject(LOSE_REPLY, when=lambda call: call.method == "DELETE", times=1)
    deliver(lease)
    assert leftovers() == (0, [])


def test_a_missing_blob_never_overwrites_the_failed_copy(no_ledger, azure_proxy):
    no_ledger.client.setup()
    azure_proxy.inject(LOSE_REPLY, when=lambda call: call.method == "POST", times=1)
    mail_id = no_ledger.send(large_mail())
    first, second = no_ledger.due()
    fail(first)
    fail(second, "its blob is missing")
    no_ledger.store.retry(mail_id)
    assert opened(no_ledger.take()) == large_mail()


def test_ledger_mail_stays_queued_while_the_table_is_out_of_reach(azure, no_ledger, azure_proxy):
    tracked, untracked = azure.send(), no_ledger.send()
    with azure_proxy.inject(FORBIDDEN, when=lambda call: call.service == "table"):
        batch = azure.store.receive("normal", 32, 600)
    assert ([lease.header.id for lease in batch.leases], "table" in str(batch.error)) == ([untracked], True)
    [lease] = wait_until(azure.due)
    assert (lease.header.id, lease.header.progress.crashes) == (tracked, 0)


# What cannot be read


@pytest.mark.parametrize("text", ["not base64!", "Zm9yZWlnbg==", "žluťoučký"])
def test_a_foreign_message_is_set_aside_and_its_batch_flows_on(direct, raw_queue, azurite, smtp, text):
    raw_queue.send_message(text)
    direct.send()
    result = direct.drain(smtp.url)
    [record] = direct.store.records(Query(state=MailState.FAILED))
    assert (result.sent, result.failed, "foreign" in record.last_error) == (1, 1, True)
    assert not direct.store.retry(record.id)
    with azurite.blobs() as blobs:
        assert blobs.get_blob_client(direct.queue, f"failed/{record.id}").download_blob().readall() == text.encode()


@pytest.mark.parametrize("content", [None, b"", b"other", noise(200_000)], ids=["missing", "empty", "short", "long"])
def test_a_blob_that_is_not_as_it_was_put_is_unreadable(direct, azurite, content):
    mail_id = direct.send(large_mail())
    with azurite.blobs() as blobs:
        blob = blobs.get_blob_client(direct.queue, *azurite.blob_names(direct.queue))
        blob.delete_blob() if content is None else blob.upload_blob(content, overwrite=True)
    lease = direct.take()
    with pytest.raises(UnreadableMailError, match="missing" if content is None else "altered"):
        lease.load()
    fail(lease)
    assert (azurite.blob_names(direct.queue), direct.listed(state=MailState.FAILED)) == (
        [f"failed/{mail_id}"],
        [mail_id],
    )


def test_a_newer_format_stays_queued(direct, raw_queue, smtp, leftovers):
    raw_queue.send_message(base64.b64encode(tickets.MAGIC + b"\x02 and whatever comes next").decode())
    direct.send()
    result = direct.drain(smtp.url)
    assert (result.sent, result.failed, leftovers()) == (1, 0, (1, []))


def test_a_row_from_a_later_release_holds_up_its_own_mail_alone(direct, azurite):
    direct.client.setup()
    later, other = direct.send(), direct.send()
    with azurite.tables() as tables:
        row = {"PartitionKey": direct.queue, "RowKey": later, "format": 2, "finished_at": 1.5, "state": "sent"}
        tables.get_table_client("cloudmail").create_entity(row)
    batch = direct.store.receive("normal", 32, 600)
    assert ([lease.header.id for lease in batch.leases], direct.waiting()) == ([other], 2)
    assert "later release" in str(batch.error)
    assert direct.listed() == [other]
    direct.purge()


# The doctor


def test_the_doctor_receives_nothing_and_leaves_nothing(azure, azure_proxy, raw_queue, leftovers):
    azure.send()
    for check in azure.store.checks():
        check.run()
    assert [message.dequeue_count for message in raw_queue.peek_messages(32)] == [0]
    assert (leftovers(), azure.listed()) == ((1, []), [])


@pytest.mark.parametrize(
    ("denied", "method", "check", "role"),
    [
        ("queue", "POST", "sender: add", "Storage Queue Data Message Sender"),
        ("queue", "PUT", "worker: read, update", "Storage Queue Data Contributor"),
        ("blob", "PUT", "sender: write", "Storage Blob Data Contributor"),
        ("blob", "DELETE", "worker: read, list", "Storage Blob Data Contributor"),
        ("table", "PUT", "worker: read and write table", "Storage Table Data Contributor"),
    ],
)
def test_the_doctor_names_the_missing_role(azure, azure_proxy, denied, method, check, role):
    azure.client.setup()
    azure_proxy.inject(FORBIDDEN, when=lambda call: (call.service, call.method) == (denied, method))
    with pytest.raises(StoreError, match=f"grant {role}"):
        next(each for each in azure.store.checks() if each.name.startswith(check)).run()


# Outages


def test_a_busy_account_is_asked_again(azure, azure_proxy):
    azure_proxy.inject(BUSY, times=2)
    azure.send()
    assert azure.waiting() == 1


def test_the_blob_stays_after_a_put_whose_outcome_is_unknown(azure, azure_proxy, impatient):
    azure.client.setup()
    with azure_proxy.inject(LOSE_REPLY, when=lambda call: call.service == "queue"), pytest.raises(StoreError):
        azure.send(large_mail())
    assert [opened(lease) for lease in azure.due()] == [large_mail()]


def test_an_update_whose_reply_was_lost_loses_the_lease_and_not_the_mail(azure, azure_proxy):
    azure.send()
    lease = azure.take()
    with azure_proxy.inject(LOSE_REPLY, times=1), pytest.raises(LeaseLostError):
        lease.renew(0)
    assert opened(azure.take()) == mail()


WEB_PAGE = Response(200, b"<html><body>Welcome</body></html>", {"Content-Type": "text/html"})
ODD_SUCCESS = Response(201, b"<Welcome/>", {"Content-Type": "application/xml"})


@pytest.mark.parametrize("fault", ["closed", DARK, BUSY, WEB_PAGE], ids=["closed", "dark", "busy", "web page"])
def test_storage_that_does_not_serve_gives_a_store_error_with_no_secret(
    azure, azure_proxy, impatient, monkeypatch, fault
):
    monkeypatch.setattr(transport, "TIMEOUT", 0.1)
    azure_proxy.stop() if fault == "closed" else azure_proxy.inject(fault)
    mail_id = "0" * 32
    for call in (
        azure.send,
        lambda: azure.send(large_mail()),
        lambda: azure.client.cancel(mail_id),
        azure.client.setup,
    ):
        with pytest.raises(StoreError, match="could not") as caught:
            call()
        assert azure_proxy.account.key not in "".join(traceback.format_exception(caught.value))


def test_an_answer_that_the_sdk_cannot_read_gives_a_store_error(azure, azure_proxy, impatient):
    azure_proxy.inject(ODD_SUCCESS)
    with pytest.raises(StoreError, match="could not add to queue"):
        azure.send()
