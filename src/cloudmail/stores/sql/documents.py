"""Shared documents, as rows of `cloudmail_documents`."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, Insert, Update, select, update

from cloudmail.errors import NotSetUpError, PermissionDeniedError
from cloudmail.stores.base import Document
from cloudmail.stores.sql.database import Database
from cloudmail.stores.sql.schema import documents
from cloudmail.stores.sql.statements import statements_for


class SqlDocuments:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: str) -> Document | None:
        with self._begin() as connection:
            row = connection.execute(select(documents).where(documents.c.key == key)).first()
        return None if row is None else Document(str(row.value), row.version)

    def put(self, key: str, text: str, replaces: Document | None) -> bool:
        write: Insert | Update
        if replaces is None:
            write = statements_for(self._database.dialect).insert_document.values(key=key)
        else:
            write = update(documents).where(documents.c.key == key, documents.c.version == replaces.version)
        write = write.values(value=text, version=secrets.token_hex(8))
        with self._begin() as connection:
            return bool(connection.execute(write.returning(documents.c.key)).all())

    @contextmanager
    def _begin(self) -> Iterator[Connection]:
        if not self._database.is_migrated():
            raise NotSetUpError(f"{self._database.name} has not been upgraded for this release: run `cloudmail setup`")
        try:
            with self._database.begin() as connection:
                yield connection
        except PermissionDeniedError as error:
            raise NotSetUpError(f"{error}: run `cloudmail setup`, which copies the outbox's grants") from None
