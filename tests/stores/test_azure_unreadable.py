"""Messages, blobs and rows that are foreign, damaged or from a later release."""

import base64

import pytest

from cloudmail import MailState
from cloudmail.errors import UnreadableMailError
from cloudmail.model.query import Query
from cloudmail.stores.azure import ticket as tickets
from tests.stores.rig import fail, large_mail, noise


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
