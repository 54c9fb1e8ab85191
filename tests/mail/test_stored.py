"""Whatever a store holds, it opens as the mail that was put or raises our own error. The examples are seeded."""

import base64
import gzip
import random
import tracemalloc
import zlib
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from msgspec import msgpack, structs

from cloudmail import Address, Attachment, InvalidMessageError, MailMessage
from cloudmail.errors import NewerFormatError, UnreadableMailError
from cloudmail.model import ids
from cloudmail.model.progress import Progress
from cloudmail.payload import frames as stored
from cloudmail.payload.context import pack_context, unpack_context
from cloudmail.payload.packing import Options, pack
from cloudmail.stores.azure import ticket as tickets
from tests.golden.mails import FIELDS, MIME, TEMPLATE

ANN = "ann@example.com"

texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=30)
lines = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=20)
plain = st.none() | st.booleans() | st.integers(1 - 2**63, 2**63 - 1) | st.floats(allow_nan=False) | texts
rich = st.dates() | st.datetimes(timezones=st.none() | st.just(UTC)) | st.decimals(allow_nan=False) | st.uuids()
values = st.recursive(plain | rich, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=6)
messages = st.builds(
    MailMessage,
    sender=st.builds(Address, st.just("shop@example.com"), lines),
    to=st.just(ANN),
    bcc=st.sampled_from([(), "bob@example.com", "žofie@příklad.cz"]),
    subject=lines,
    text=texts,
    html=st.none() | texts,
    attachments=st.lists(st.builds(Attachment, lines, st.binary(), content_type=st.just("image/png")), max_size=3),
    headers=st.dictionaries(st.just("X-Note"), lines),
    tags=st.dictionaries(lines, lines, max_size=3),
)
samples = st.sampled_from([FIELDS, MIME, TEMPLATE])
edits = st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 3), st.binary(max_size=3)), min_size=1, max_size=4)


def packed(message):
    return pack(message, "0" * 32, Options("normal", None, None, "dispatch"), 1.7e9, 2**28, {})


def with_file(content):
    return MailMessage(sender=ANN, to=ANN, subject="Hi", attachments=[Attachment("file.bin", content)])


def edited(data, edits):
    for position, dropped, added in edits:
        at = position % (len(data) + 1)
        data = data[:at] + added + data[at + dropped :]
    return data


def open_queue_message(data):
    ticket, payload = tickets.decode(base64.b64encode(data).decode())
    return ticket.header, stored.open_payload(ticket.header, payload).message


def queue_message(mail):
    return base64.b64decode(tickets.encode(tickets.Ticket(mail.header, ledger=True), mail.payload))


def open_frames(*frames):
    header = stored.Header("0" * 32, "normal", 0, stored.inflated_size(frames), Progress("p"))
    return stored.open_payload(header, stored.compress(frames))


@given(messages | samples)
def test_a_mail_opens_as_it_was_packed(message):
    mail = packed(message)
    assert open_queue_message(queue_message(mail)) == (mail.header, message)
    assert stored.read_summary(mail.payload) == mail.summary


@pytest.mark.parametrize(
    ("content", "most"),
    [(random.Random(0).randbytes(2**21), 2**21 + 2000), (random.Random(0).randbytes(2**20).hex().encode(), 1_400_000)],
    ids=["incompressible", "compressible"],
)
def test_a_large_mail_opens_whole_and_its_summary_needs_only_the_start(content, most):
    mail = packed(with_file(content))
    is_whole = stored.open_payload(mail.header, mail.payload).message == with_file(content)
    assert (is_whole, len(mail.payload) < most) == (True, True)
    assert stored.read_summary(mail.payload[: stored.SUMMARY_BYTES]) == mail.summary


@given(st.dictionaries(texts, values, max_size=4))
def test_a_context_comes_back_as_it_went_in(context):
    assert unpack_context(*pack_context(context)) == context


@pytest.mark.parametrize("value", [object(), {1}, b"bytes", 2**64, {7: "a"}, datetime.now(UTC).time()])
def test_a_value_that_would_come_back_changed_is_refused_by_its_path(value):
    with pytest.raises(InvalidMessageError, match=r"context\['order'\]\[0\]"):
        pack_context({"order": [value]})


@given(st.text() | st.binary().map(lambda data: base64.b64encode(tickets.MAGIC + data).decode()))
def test_any_text_is_refused_as_a_queue_message_with_our_own_error(text):
    with pytest.raises((UnreadableMailError, NewerFormatError)):
        tickets.decode(text)


@given(st.binary(), st.sampled_from([bytes, gzip.compress]), st.integers(-1, 2**64))
def test_any_bytes_are_refused_as_a_payload_with_our_own_error(data, wrap, size):
    with pytest.raises(UnreadableMailError):
        stored.open_payload(structs.replace(packed(MIME).header, size=size), wrap(data))


@given(samples, edits)
def test_a_damaged_queue_message_never_opens_as_another_mail(message, edits):
    mail = packed(message)
    with suppress(UnreadableMailError, NewerFormatError):
        assert open_queue_message(edited(queue_message(mail), edits)) == (mail.header, message)


@given(samples, edits)
def test_damage_under_a_good_checksum_opens_or_raises_our_own_error(message, edits):
    mail = packed(message)
    with suppress(UnreadableMailError):
        stored.open_payload(mail.header, gzip.compress(edited(gzip.decompress(mail.payload), edits)))
    ticket = edited(msgpack.encode(tickets.Ticket(mail.header, ledger=True)), edits)
    with suppress(UnreadableMailError):
        open_queue_message(tickets._LEAD.pack(tickets.MAGIC, 1, len(ticket), zlib.crc32(ticket)) + ticket)


@given(st.binary(min_size=1) | edits.map(lambda edits: edited(pack_context(TEMPLATE.context)[0], edits)))
@example(b"\x81\xa1a\x81\x80\x01")  # A map whose key is a map.
@example(b"\x81\xa1a" + b"\x91" * 100_000)
@example(msgpack.encode({"a": msgpack.Ext(2, b"no number")}))
@example(msgpack.encode({"a": msgpack.Ext(99, b"")}))
def test_any_context_opens_or_raises_our_own_error(context):
    with suppress(UnreadableMailError):
        open_frames(msgpack.encode({"recipients": [ANN]}), msgpack.encode({"stamp": ["", 0, ""], "context": context}))


def test_a_queue_message_that_is_cut_anywhere_is_refused():
    data = queue_message(packed(FIELDS))
    for length in range(len(data)):
        with pytest.raises(UnreadableMailError):
            open_queue_message(data[:length])


def test_a_header_and_a_payload_of_different_mails_are_refused():
    with pytest.raises(UnreadableMailError, match="different recipients"):
        stored.open_payload(packed(FIELDS).header, packed(MIME).payload)


@pytest.mark.parametrize("where", ["in a frame", "after the last frame"])
def test_a_payload_is_not_inflated_past_its_declared_size(where):
    mail, zeros = packed(with_file(b"small")), bytes(30 * 2**20)
    bomb = packed(with_file(zeros)).payload if where == "in a frame" else mail.payload + gzip.compress(zeros, 1)
    tracemalloc.start()
    try:
        with pytest.raises(UnreadableMailError, match="inflates past its declared size"):
            stored.open_payload(mail.header, bomb)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_a_size_that_the_payload_cannot_have_is_not_allocated():
    header = structs.replace(packed(MIME).header, size=2**62)
    with pytest.raises(UnreadableMailError):
        stored.open_payload(header, gzip.compress((2**61).to_bytes(8)))


def test_the_id_of_a_key_never_changes_and_depends_on_the_queue():
    assert ids.keyed_id("cloudmail", "order 7") == "b7e94e154eab36def89e467df17ecbf3"
    assert ids.keyed_id("other", "order 7") != ids.keyed_id("cloudmail", "order 7")
