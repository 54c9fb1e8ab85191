"""Adding mail to the outbox, through SQLAlchemy or Django. One whose id is taken is ignored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Protocol

from sqlalchemy import Connection, Delete, Insert, Select, insert, select

from cloudmail.model.progress import LAST_TIME
from cloudmail.payload.frames import StoredMail
from cloudmail.stores.sql import rows, schema
from cloudmail.stores.sql.schema import contents, outbox, payloads
from cloudmail.stores.sql.statements import Statements
from cloudmail.stores.sql.writing import write_rows

Query = Select[Any] | Insert | Delete

_INSERT_CONTENT = insert(contents)


class Executor(Protocol):
    """A connection that is in a transaction."""

    def first(self, statement: Query, values: Mapping[str, Any]) -> object:
        """Run the statement, and return its first row if it has any."""

    def insert(self, statement: Insert, rows: Sequence[Mapping[str, Any]]) -> int:
        """Return how many rows were added."""


@dataclass(frozen=True)
class OnConnection:
    connection: Connection

    def first(self, statement: Query, values: Mapping[str, Any]) -> object:
        result = self.connection.execute(statement, values)
        return result.first() if result.returns_rows else None

    def insert(self, statement: Insert, rows: Sequence[Mapping[str, Any]]) -> int:
        return write_rows(self.connection, statement, rows)


def insert_mails(executor: Executor, sql: Statements, queue: str, mails: Sequence[StoredMail]) -> int:
    """Return how many were new."""
    count = 0
    for is_one_row, group in groupby(mails, key=lambda mail: _is_inline(mail) and not mail.contents):
        if is_one_row:
            count += executor.insert(sql.insert, [rows.new_row(queue, mail) for mail in group])
        else:
            count += sum(_insert_large(executor, sql, queue, mail) for mail in group)
    return count


def _is_inline(mail: StoredMail) -> bool:
    return len(mail.payload) <= schema.INLINE_BYTES


def _insert_large(executor: Executor, sql: Statements, queue: str, mail: StoredMail) -> bool:
    """The mail's own row goes last, so that even on a connection in autocommit it is never seen without the rest."""
    key, row = {"of_queue": queue, "of_id": mail.header.id}, rows.new_row(queue, mail)
    if executor.first(select(outbox.c.id).where(sql.is_mail), key):
        return False
    for name, data in mail.contents.items():
        content = {"queue": queue, "id": name, "expires_at": LAST_TIME, "size": len(data), "payload": bytes(data)}
        executor.insert(_INSERT_CONTENT, [content])
    if _is_inline(mail):
        return bool(executor.insert(sql.insert, [row]))
    payload = {"queue": queue, "id": mail.header.id, "payload": mail.payload}
    is_new_payload = executor.first(sql.insert_payload, payload)
    is_new_row = executor.first(sql.insert.returning(outbox.c.id), row)
    if is_new_payload and not is_new_row:
        executor.first(sql.erase_payload.where(payloads.c.payload == mail.payload), key)
    elif is_new_row and not is_new_payload:
        # What stood in the way is of an earlier mail with this key, which was purged or cut short.
        executor.first(sql.erase_payload, key)
        executor.first(sql.insert_payload, payload)
    return bool(is_new_row)
