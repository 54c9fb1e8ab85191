"""Adding mail to the outbox, through SQLAlchemy or Django. A taken id is ignored, unless its key was freed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Protocol

from sqlalchemy import Connection, Delete, Insert, Select, Update, insert, literal, select

from cloudmail.model.progress import LAST_TIME
from cloudmail.payload.frames import StoredMail
from cloudmail.stores.sql import rows
from cloudmail.stores.sql.schema import contents, outbox, payloads
from cloudmail.stores.sql.statements import Statements
from cloudmail.stores.sql.writing import write_rows

Query = Select[Any] | Insert | Update | Delete

_INSERT_CONTENT = insert(contents)


class Executor(Protocol):
    """A connection that is in a transaction."""

    def first(self, statement: Query, values: Mapping[str, Any]) -> Any:
        """Run the statement, and return its first row if it has any."""

    def insert(self, statement: Insert, rows: Sequence[Mapping[str, Any]]) -> int:
        """Return how many rows were added."""


@dataclass(frozen=True)
class OnConnection:
    connection: Connection

    def first(self, statement: Query, values: Mapping[str, Any]) -> Any:
        result = self.connection.execute(statement, values)
        return result.first() if result.returns_rows else None

    def insert(self, statement: Insert, rows: Sequence[Mapping[str, Any]]) -> int:
        return write_rows(self.connection, statement, rows)


def insert_mails(
    executor: Executor, sql: Statements, queue: str, mails: Sequence[StoredMail], largest_inline: int
) -> int:
    """Return how many were new."""

    def is_inline(mail: StoredMail) -> bool:
        return len(mail.payload) <= largest_inline

    count = 0
    for is_one_row, group in groupby(mails, key=lambda mail: is_inline(mail) and not mail.contents):
        if is_one_row:
            count += _insert_rows(executor, sql, queue, [rows.new_row(queue, mail) for mail in group])
        else:
            count += sum(_insert_large(executor, sql, queue, mail, is_inline=is_inline(mail)) for mail in group)
    return count


def _insert_rows(executor: Executor, sql: Statements, queue: str, new_rows: list[dict[str, Any]]) -> int:
    """Only a row whose key is free is updated, so that no other send needs the right to."""
    count = executor.insert(sql.insert, new_rows)
    if count < len(new_rows):
        by_id = {row["id"]: row for row in reversed(new_rows)}
        is_among = outbox.c.id.in_([literal(mail_id) for mail_id in by_id])
        free = select(outbox.c.id).where(outbox.c.queue == queue, is_among, outbox.c.is_key_free).limit(1)
        while (found := executor.first(free, {})) and (row := by_id.pop(found[0], None)):
            values = {name: value for name, value in row.items() if name not in ("queue", "id")}
            count += bool(executor.first(sql.take_free_key, values | {"of_queue": queue, "of_id": row["id"]}))
    return count


def _insert_large(executor: Executor, sql: Statements, queue: str, mail: StoredMail, *, is_inline: bool) -> bool:
    """The mail's own row goes last, so that even on a connection in autocommit it is never seen without the rest."""
    key, row = {"of_queue": queue, "of_id": mail.header.id}, rows.new_row(queue, mail, is_inline=is_inline)
    if executor.first(select(outbox.c.id).where(sql.is_mail, outbox.c.is_key_free.is_not(True)), key):
        return False
    for name, data in mail.contents.items():
        content = {"queue": queue, "id": name, "expires_at": LAST_TIME, "size": len(data), "payload": bytes(data)}
        executor.insert(_INSERT_CONTENT, [content])
    if is_inline:
        return bool(_insert_rows(executor, sql, queue, [row]))
    payload = {"queue": queue, "id": mail.header.id, "payload": mail.payload}
    is_new_payload = executor.first(sql.insert_payload, payload)
    is_new_row = _insert_rows(executor, sql, queue, [row])
    if is_new_payload and not is_new_row:
        executor.first(sql.erase_payload.where(payloads.c.payload == mail.payload), key)
    elif is_new_row and not is_new_payload:
        # What stood in the way is of an earlier mail with this key, which was purged or cut short.
        executor.first(sql.erase_payload, key)
        executor.first(sql.insert_payload, payload)
    return bool(is_new_row)
