"""From a mail to its row in the outbox, and back. A row may have been edited, so every value read is checked."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Struct, structs
from sqlalchemy import Row

from cloudmail.model.header import Header, Summary
from cloudmail.model.progress import Progress, Refusals, Time
from cloudmail.model.record import MailRecord, MailState, make_record
from cloudmail.model.transitions import Status
from cloudmail.payload.frames import FORMAT, StoredMail
from cloudmail.scrub import scrub
from cloudmail.stores.sql import schema
from cloudmail.stores.sql.schema import outbox

T = TypeVar("T")
S = TypeVar("S", bound=Struct)

PROGRESS_COLUMNS = [outbox.c[name] for name in Progress.__struct_fields__ if name != "refusals"]
HEADER_COLUMNS = [*PROGRESS_COLUMNS, *outbox.c["id", "priority", "created_at", "size", "send_at", "expires_at"]]
RECORD_COLUMNS = [
    *HEADER_COLUMNS,
    *outbox.c["state", "visible_at", "finished_at", "message_id", "subject", "recipients", "tags"],
]
_HEADER_NAMES = [str(column.name) for column in HEADER_COLUMNS]  # msgspec takes no subclass of str.


class ReadHeader(NamedTuple):
    header: Header
    bad_columns: list[str]
    """Those whose values no release would write. The header has stand-ins for them."""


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
        "payload": mail.payload if len(mail.payload) <= schema.INLINE_BYTES else None,
    }


def progress_values(progress: Progress, *, with_refusals: bool) -> dict[str, Any]:
    values = structs.asdict(progress)
    refusals = values.pop("refusals")
    if with_refusals:
        values["refusals"] = refusals and to_json(refusals)
    return values


def read_header(row: Row[Any]) -> ReadHeader:
    """Read a row that starts with `HEADER_COLUMNS`."""
    values = dict(zip(_HEADER_NAMES, row, strict=False))
    try:
        return ReadHeader(msgspec.convert(values | {"progress": values}, Header), [])
    except msgspec.ValidationError:
        progress, bad_progress = _salvage(values, Progress(""))
        header, bad_header = _salvage(values, Header(scrub(str(row.id)), "normal", 0, 0, progress))
        return ReadHeader(header, bad_header + bad_progress)


def read_refusals(text: object) -> Refusals | None:
    return _from_json(text, Refusals | None, None)


def read_status(row: Row[Any]) -> Status:
    """Read a row that has `HEADER_COLUMNS` and the state. A state that no release knows reads as failed."""
    return Status(_checked(row.state, MailState, MailState.FAILED), read_header(row).header.progress)


def read_record(row: Row[Any]) -> MailRecord:
    summary = Summary(
        _checked(row.message_id, str | None, None),
        _checked(row.subject, str, ""),
        _from_json(row.recipients, tuple[str, ...], ()),
        _from_json(row.tags, dict[str, str], {}),
    )
    state = _checked(row.state, MailState, MailState.FAILED)
    visible_at, finished_at = (_checked(time, Time | None, None) for time in (row.visible_at, row.finished_at))
    return make_record(read_header(row).header, summary, state, visible_at, finished_at)


def _salvage(values: Mapping[str, object], stand_in: S) -> tuple[S, list[str]]:
    """Take each field that is valid from `values`, and name those that are not."""
    valid, bad = {}, []
    for field in structs.fields(stand_in):
        if field.encode_name in values:
            try:
                valid[field.name] = msgspec.convert(values[field.encode_name], field.type)
            except msgspec.ValidationError:
                bad.append(field.encode_name)
    return structs.replace(stand_in, **valid), bad


def _checked(value: object, kind: Any, stand_in: T) -> T:
    with suppress(msgspec.ValidationError):
        stand_in = msgspec.convert(value, kind)
    return stand_in


def _from_json(text: object, kind: Any, stand_in: T) -> T:
    if isinstance(text, str):
        with suppress(msgspec.DecodeError):
            stand_in = msgspec.json.decode(text, type=kind)
    return stand_in
