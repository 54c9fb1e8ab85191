"""Mail of every size on Azure, through the real client, dispatcher and SMTP server."""

import base64
from datetime import timedelta

import pytest
from azure.core.exceptions import HttpResponseError
from msgspec.structs import replace

from cloudmail import EmailDispatcher
from cloudmail.model.progress import MAX_COUNT, Refusals
from cloudmail.scrub import MAX_REASON_BYTES
from cloudmail.stores.azure import ticket as tickets
from tests.stores.rig import attachment, large_mail, noise
from tests.support.script import Gate


def test_a_queue_message_holds_exactly_what_the_ticket_assumes(raw_queue):
    raw_queue.send_message(base64.b64encode(bytes(tickets.MAX_BYTES)).decode())
    with pytest.raises(HttpResponseError) as refusal:
        raw_queue.send_message(base64.b64encode(bytes(tickets.MAX_BYTES + 1)).decode())
    assert refusal.value.status_code == 413


def test_the_largest_inline_mail_has_room_for_the_largest_ticket(direct, leftovers):
    direct.send(large_mail(), expires_at=timedelta(days=1), send_at=timedelta(0))
    header = direct.take().header
    ticket = tickets.Ticket(replace(header, id=f"u{header.id}"), ledger=False)
    payload = noise(next(size for size in range(tickets.MAX_BYTES, 0, -1) if tickets.fits(ticket, bytes(size))))
    direct.store.resources.queues["low"].put(tickets.encode(ticket, payload))

    text, many = "x" * MAX_REASON_BYTES, MAX_COUNT
    counters = {"attempts": many, "crashes": many, "alone": many, "unavailable_at": 1.5, "may_have_arrived": True}
    counters["refusals"] = Refusals(1.5, 2.5, many, many)
    direct.take("low").release(header.progress.but(last_error=text, provider_id=text, **counters), 0)
    lease = direct.take("low")
    assert (lease.load(), lease.header.progress.last_error) == (payload, text)


def test_sizes_on_both_sides_of_the_boundary_arrive_whole_after_a_refusal(direct, smtp, leftovers):
    sizes = [1, *range(47_000, 48_000, 100), 49_151, 49_152, 49_153, 65_535, 65_536, 65_537, 2**20 + 1]
    for size in sizes:
        direct.send(large_mail(size, to=f"{size}@example.com"))
        smtp.on(
            "rcpt",
            "452 4.2.2 " + "Mailbox full. " * 50,
            when=lambda step, s=size: step.argument == f"{s}@example.com",
            times=1,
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
    direct.store.records.retry(mail_id)
    assert (direct.drain(smtp.url).sent, leftovers()) == (1, (0, []))
    encoded = smtp.mails[0].raw.partition(b"noise.bin")[2].partition(b"\r\n\r\n")[2].partition(b"\r\n--")[0]
    is_whole = base64.b64decode(encoded) == noise(size)
    assert is_whole


def test_a_message_is_on_the_queue_during_its_relay_call_and_returns_after_a_refusal(direct, smtp, leftovers):
    mail_id = direct.send()
    gate = Gate("451 Later")
    smtp.on("data", gate, times=1)
    with EmailDispatcher(direct.url, smtp.url, queue=direct.queue, retry_delay=0), gate:
        gate.wait_for_arrival()
        assert (leftovers(), direct.state(mail_id)) == ((1, []), "processing")
        gate.open()
        smtp.wait_for(1)
    assert (leftovers(), direct.client.status(mail_id).attempts) == ((0, []), 2)
