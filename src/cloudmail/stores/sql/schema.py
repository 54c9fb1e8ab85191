"""The outbox's tables. Times are seconds since the epoch, which compare alike in every database and time zone."""

from typing import Any

import msgspec
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Row,
    Table,
    Text,
    text,
)

from cloudmail.model.header import Header, Summary
from cloudmail.model.progress import Progress
from cloudmail.model.record import MailRecord, MailState, make_record
from cloudmail.payload.frames import FORMAT, StoredMail

VERSION = 1
INLINE_BYTES = 64 * 1024
"""A larger payload has a row of its own, because SQLite rewrites a whole row to change one column of it."""

metadata = MetaData()

schema_version = Table("cloudmail_schema", metadata, Column("version", Integer, primary_key=True, autoincrement=False))

outbox = Table(
    "cloudmail_outbox",
    metadata,
    Column("queue", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("format", Integer, nullable=False),
    Column("state", Text, nullable=False),
    Column("priority", Text, nullable=False),
    Column("visible_at", Double),  # When it may next be claimed. Null once it has ended.
    Column("lease", Text),
    Column("created_at", Double, nullable=False),
    Column("send_at", Double),
    Column("expires_at", Double),
    Column("finished_at", Double),
    Column("outcomes", Text, nullable=False),
    Column("attempts", Integer, nullable=False, server_default=text("0")),
    Column("last_error", Text),
    Column("provider_id", Text),
    Column("crashes", Integer, nullable=False, server_default=text("0")),
    Column("alone", Integer, nullable=False, server_default=text("0")),
    Column("rebuffed_at", Double, key="unavailable_at"),
    Column("doubtful", Boolean, key="may_have_arrived", nullable=False, server_default=text("false")),
    Column("message_id", Text),
    Column("subject", Text, nullable=False),
    Column("recipients", Text, nullable=False),
    Column("tags", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("payload", LargeBinary),
)

payloads = Table(
    "cloudmail_payloads",
    metadata,
    Column("queue", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("payload", LargeBinary, nullable=False),
)


def _partial_index(name: str, *columns: Column[Any]) -> Index:
    condition = columns[-1].is_not(None)
    return Index(name, *columns, sqlite_where=condition, postgresql_where=condition)


_partial_index("cloudmail_outbox_due", outbox.c.queue, outbox.c.priority, outbox.c.visible_at)
_partial_index("cloudmail_outbox_finished", outbox.c.queue, outbox.c.state, outbox.c.finished_at)
Index("cloudmail_outbox_created", outbox.c.queue, outbox.c.created_at, outbox.c.id)

PROGRESS_COLUMNS = [outbox.c[name] for name in Progress.__struct_fields__]
HEADER_COLUMNS = [*PROGRESS_COLUMNS, *outbox.c["id", "priority", "created_at", "size", "send_at", "expires_at"]]
RECORD_COLUMNS = [
    *HEADER_COLUMNS,
    *outbox.c["state", "visible_at", "finished_at", "message_id", "subject", "recipients", "tags"],
]


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def new_row(queue: str, mail: StoredMail) -> dict[str, object]:
    header, summary = mail.header, mail.summary
    return {
        "queue": queue,
        "id": header.id,
        "format": FORMAT,
        "state": MailState.PENDING.value,
        "priority": header.priority,
        "created_at": header.created_at,
        "send_at": header.send_at,
        "not_before": header.send_at or 0.0,
        "expires_at": header.expires_at,
        "outcomes": header.progress.outcomes,
        "message_id": summary.message_id,
        "subject": summary.subject,
        "recipients": to_json(summary.recipients),
        "tags": to_json(summary.tags),
        "size": header.size,
        "payload": mail.payload if len(mail.payload) <= INLINE_BYTES else None,
    }


def progress_of(row: Row[Any]) -> Progress:
    return Progress(*row[: len(PROGRESS_COLUMNS)])


def header_of(row: Row[Any]) -> Header:
    return Header(row.id, row.priority, row.created_at, row.size, progress_of(row), row.send_at, row.expires_at)


def record_of(row: Row[Any]) -> MailRecord:
    summary = Summary(row.message_id, row.subject, msgspec.json.decode(row.recipients), msgspec.json.decode(row.tags))
    return make_record(header_of(row), summary, MailState(row.state), row.visible_at, row.finished_at)
