"""Shared documents, as rows of `cloudmail_documents`."""

import secrets
from collections.abc import Iterator, Sequence
from operator import attrgetter

from sqlalchemy import Connection, Insert, Update, delete, select, update

from cloudmail.stores.base import Document, DocumentWrite
from cloudmail.stores.sql.database import Database
from cloudmail.stores.sql.schema import documents
from cloudmail.stores.sql.statements import statements_for

_DELETES_IN_A_COMMIT = 500


class _ConflictError(Exception):
    """Rolls a transaction back."""


class SqlDocuments:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: str) -> Document | None:
        with self._database.begin() as connection:
            row = connection.execute(select(documents).where(documents.c.key == key)).first()
        return None if row is None else Document(str(row.value), row.version)

    def put(self, writes: Sequence[DocumentWrite]) -> bool:
        try:
            with self._database.begin() as connection:
                for write in sorted(writes, key=attrgetter("key")):  # One order for all, or two writers could deadlock.
                    self._write(connection, write)
        except _ConflictError:
            return False
        return True

    def delete(self, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), _DELETES_IN_A_COMMIT):
            with self._database.begin() as connection:
                connection.execute(
                    delete(documents).where(documents.c.key.in_(keys[start : start + _DELETES_IN_A_COMMIT]))
                )

    def between(self, first: str, last: str, page_size: int = 1000) -> Iterator[dict[str, Document]]:
        in_order = select(documents).where(documents.c.key <= last).order_by(documents.c.key).limit(page_size)
        is_left = documents.c.key >= first
        while True:
            with self._database.begin() as connection:
                rows = connection.execute(in_order.where(is_left)).all()
            if rows:
                yield {row.key: Document(str(row.value), row.version) for row in rows}
            if len(rows) < page_size:
                return
            is_left = documents.c.key > rows[-1].key

    def _write(self, connection: Connection, write: DocumentWrite) -> None:
        statement: Insert | Update
        if write.replaces is None:
            statement = statements_for(self._database.dialect).insert_document.values(key=write.key)
        else:
            is_unchanged = documents.c.version == write.replaces.version
            statement = update(documents).where(documents.c.key == write.key, is_unchanged)
        statement = statement.values(value=write.text, version=secrets.token_hex(8))
        if not connection.execute(statement.returning(documents.c.key)).all():
            raise _ConflictError
