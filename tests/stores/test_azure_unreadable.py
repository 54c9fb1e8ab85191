"""Messages, blobs and rows that are foreign, damaged or from a later release."""

import base64
from datetime import timedelta
from itertools import count

import pytest
from msgspec.structs import replace

from cloudmail import MailState
from cloudmail.errors import UnreadableMailError
from cloudmail.model.query import Query
from cloudmail.payload.frames import FORMAT
from cloudmail.stores.azure import ticket as tickets
from tests.stores.rig import fail, large_mail, noise, opened
from tests.support.waiting import wait_until
from tests.support.web import Response


@pytest.mark.parametrize("text", ["not base64!", "Zm9yZWlnbg==", "žluťoučký"])
def test_a_foreign_message_fails_and_its_batch_flows_on(direct, raw_queue, azurite, smtp, text):
    raw_queue.send_message(text)
    direct.send()
    result = direct.drain(smtp.url)
    [record] = direct.store.records.find(Query(state=MailState.FAILED))
    assert (result.sent, result.failed, "foreign" in record.last_error) == (1, 1, True)
    assert not direct.store.records.retry(record.id)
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
    raw_queue.send_message(base64.b64encode(tickets.MAGIC + bytes([FORMAT + 1]) + b" and whatever comes next").decode())
    direct.send()
    result = direct.drain(smtp.url)
    assert (result.sent, result.failed, leftovers()) == (1, 0, (1, []))


def with_json(change):
    return lambda row: {**row, "json0": change(row["json0"])}


BAD_ROWS = {
    "newer": lambda row: {**row, "format": 2},
    "not JSON": with_json(lambda text: text[:20]),
    "no format": lambda row: {name: value for name, value in row.items() if name != "format"},
    "another mail's id": lambda row: {**row, "json0": row["json0"].replace(row["RowKey"], "0" * 32)},
    "impossible time": with_json(lambda text: text.replace('"created_at":', '"created_at":1e300,"was":')),
}


def edit_row(azurite, rig, mail_id, change):
    with azurite.tables() as tables:
        table = tables.get_table_client("cloudmail")
        table.upsert_entity(change(dict(table.get_entity(rig.queue, mail_id))), mode="replace")


@pytest.mark.parametrize("damage", BAD_ROWS)
def test_a_bad_row_holds_up_its_own_mail_alone_and_is_no_outage(direct, azurite, caplog, damage):
    bad = direct.send()
    lease = direct.take()
    lease.release(lease.header.progress, 0)
    edit_row(azurite, direct, bad, BAD_ROWS[damage])
    other = direct.send()
    batch = direct.store.waiting.receive("normal", 32, 600)
    assert ([lease.header.id for lease in batch.leases], batch.error, direct.waiting()) == ([other], None, 2)
    assert f"{bad} stays queued" in caplog.text
    assert direct.listed() == [other]
    direct.purge()


def test_a_row_that_azure_refuses_holds_up_its_own_mail_alone(azure, azure_proxy):
    azure.client.setup()
    azure.send(), azure.send()
    too_large = Response.of_json({"odata.error": {"code": "EntityTooLarge", "message": {"value": "No."}}}, 400)
    writes = count(1)  # The index's mark and its entries, and then the batch of rows and the first of them.
    azure_proxy.inject(
        too_large, when=lambda call: call.service == "table" and call.method != "GET" and next(writes) in (3, 4)
    )
    batch = azure.store.waiting.receive("normal", 32, 600)
    assert (len(batch.leases), batch.error, azure.waiting()) == (1, None, 2)


@pytest.mark.parametrize("forged_id", ["../failed/x", "a#b?c", "x" * 2000, "", "0" * 32 + "\n"])
def test_a_message_with_a_forged_id_fails_alone(direct, raw_queue, smtp, forged_id):
    direct.send()
    ticket, payload = tickets.decode(raw_queue.peek_messages()[0].content)
    raw_queue.send_message(tickets.encode(ticket.but(header=replace(ticket.header, id=forged_id)), payload))
    direct.send()
    result = direct.drain(smtp.url)
    assert (result.sent, result.failed, direct.waiting()) == (2, 1, 0)


def test_a_message_that_points_at_another_mails_blob_cannot_delete_it(direct, raw_queue, smtp):
    direct.send(large_mail(), priority="low", send_at=timedelta(seconds=3))
    [text] = direct.store.resources.queues["low"].peek()
    ticket, _ = tickets.decode(text)
    raw_queue.send_message(tickets.encode(ticket.but(header=replace(ticket.header, id="0" * 32, send_at=None))))
    assert direct.drain(smtp.url).failed == 1
    assert opened(wait_until(lambda: direct.due("low"))[0]) == large_mail()


def test_a_worker_that_passes_over_a_message_is_no_crash(direct, raw_queue):
    direct.send()
    for _ in range(6):
        raw_queue.update_message(raw_queue.receive_message(), visibility_timeout=0)
    progress = direct.take().header.progress
    assert (progress.crashes, progress.can_be_cancelled) == (0, True)
