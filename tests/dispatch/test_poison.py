"""What cannot be sent fails with the reason, and the rest flows on."""

import base64
import gzip
from pathlib import Path

import pytest
from sqlalchemy import create_engine, make_url, text

from cloudmail import DrainResult, MailState
from cloudmail.model.query import Query
from cloudmail.payload.frames import FORMAT
from cloudmail.stores.azure import ticket as tickets
from tests.dispatch.rig import large_mail, logged
from tests.support.dispatchers import DispatcherProcess
from tests.support.waiting import wait_until

BOMB = gzip.compress((30_000_000).to_bytes(8) + bytes(30_000_000))


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :]


def in_bytes(change):
    return lambda message: base64.b64encode(change(base64.b64decode(message))).decode()


def replace_queue_message(azurite, queue, change):
    with azurite.queues() as service:
        client = service.get_queue_client(queue)
        message = client.receive_message()
        client.delete_message(message)
        client.send_message(change(message.content))


def execute(url, statement, **values):
    url = make_url(url)
    engine = create_engine(url.set(drivername="postgresql+psycopg") if url.host else url)
    with engine.begin() as connection:
        connection.execute(text(statement), values)
    engine.dispose()


def assert_failed(rig, relay, reason):
    rig.send_many(3, "Good")
    assert rig.drain(relay) == DrainResult(sent=3, failed=1)
    assert relay.subjects == ["Good"] * 3
    [record] = rig.store.records.find(Query(state=MailState.FAILED))
    assert reason in record.last_error
    assert rig.waiting() == 0


DAMAGED_MESSAGES = {
    "foreign text": (lambda _: '{"task": "resize"}', "foreign"),
    "foreign base64": (in_bytes(lambda _: b"someone else's work"), "foreign"),
    "empty": (lambda _: "", "foreign"),
    "cut in the header": (lambda message: message[:40], "truncated"),
    "cut in the payload": (lambda message: message[:-41], "truncated"),
    "corrupt header": (in_bytes(lambda data: flipped(data, 30)), "corrupt"),
    "corrupt payload": (in_bytes(lambda data: flipped(data, len(data) - 6)), "corrupt"),
    "inflating payload": (lambda message: tickets.encode(tickets.decode(message)[0], BOMB), "inflates"),
}


@pytest.mark.parametrize("damage", DAMAGED_MESSAGES)
def test_a_damaged_queue_message_is_failed(azure_rig, azurite, relay, damage):
    change, reason = DAMAGED_MESSAGES[damage]
    azure_rig.send()
    replace_queue_message(azurite, azure_rig.queue, change)
    assert_failed(azure_rig, relay, reason)
    [copy] = azurite.blob_names(azure_rig.queue)
    assert copy.startswith("failed/")


@pytest.mark.parametrize("damage", ["missing", "altered"])
def test_a_mail_with_a_damaged_blob_is_failed(azure_rig, azurite, relay, damage):
    azure_rig.client.send(large_mail())
    [name] = azurite.blob_names(azure_rig.queue)
    with azurite.blobs() as service:
        blob = service.get_blob_client(azure_rig.queue, name)
        if damage == "missing":
            blob.delete_blob()
        else:
            blob.upload_blob(flipped(blob.download_blob().readall(), 50_000), overwrite=True)
    assert_failed(azure_rig, relay, damage)


@pytest.mark.parametrize("store_kind", ["sqlite", "postgres"])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("payload = :foreign", "corrupt"),
        ("payload = substr(payload, 1, 60)", "truncated"),
        ("payload = NULL", "missing"),
        ("payload = :bomb", "inflates"),
        ("outcomes = 'pp'", "corrupt"),
    ],
)
def test_a_damaged_row_is_failed(any_rig, relay, change, reason):
    any_rig.send()
    execute(any_rig.url, f"UPDATE cloudmail_outbox SET {change}", foreign=b"not gzip", bomb=BOMB)
    assert_failed(any_rig, relay, reason)


def test_a_newer_format_is_left_for_a_newer_dispatcher(any_rig, store_kind, request, relay, caplog):
    any_rig.send("From the future")
    if store_kind == "azure":
        newer = in_bytes(lambda data: tickets.MAGIC + bytes([FORMAT + 1]) + data[len(tickets.MAGIC) + 1 :])
        replace_queue_message(request.getfixturevalue("azurite"), any_rig.queue, newer)
    else:
        execute(any_rig.url, f"UPDATE cloudmail_outbox SET format = {FORMAT + 1}")
    any_rig.send("Good")
    assert any_rig.drain(relay) == DrainResult(sent=1)
    assert (any_rig.waiting(), any_rig.store.records.count_failed()) == (1, 0)
    assert all("newer" in line for line in logged(caplog))


DEADLY_RELAY = """
import os, time

class Deadly:
    def relay(self, mail):
        if mail.message.subject == "Deadly":
            os._exit(9)
        time.sleep(0.1)
"""


@pytest.mark.parametrize("store_kind", ["azure", "sqlite"])
def test_a_mail_that_kills_the_process_is_failed_and_its_batch_mates_are_not(any_rig):
    Path("deadly.py").write_text(DEADLY_RELAY)
    innocent = any_rig.send_many(2)
    deadly = any_rig.send("Deadly")
    innocent += any_rig.send_many(2)

    flags = {"store": any_rig.url, "queue": any_rig.queue, "relay": "python:deadly:Deadly", "visibility_timeout": 1}
    for _ in range(8):
        with DispatcherProcess(**flags) as process:
            wait_until(lambda: not process.is_running or not any_rig.waiting(), 90, 0.1)
            if process.is_running:
                break
    record = any_rig.record(deadly)
    assert record.state == "failed"
    assert "crashed" in record.last_error
    assert [any_rig.state(each) for each in innocent] == ["sent"] * 4
