"""Shared documents, as rows of `cloudmail_documents`."""

import secrets

from sqlalchemy import Insert, Update, delete, select, update

from cloudmail.stores.base import Document
from cloudmail.stores.sql.database import Database
from cloudmail.stores.sql.schema import documents
from cloudmail.stores.sql.statements import statements_for


class SqlDocuments:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: str) -> Document | None:
        with self._database.begin_migrated() as connection:
            row = connection.execute(select(documents).where(documents.c.key == key)).first()
        return None if row is None else Document(str(row.value), row.version)

    def put(self, key: str, text: str, replaces: Document | None) -> bool:
        write: Insert | Update
        if replaces is None:
            write = statements_for(self._database.dialect).insert_document.values(key=key)
        else:
            write = update(documents).where(documents.c.key == key, documents.c.version == replaces.version)
        write = write.values(value=text, version=secrets.token_hex(8))
        with self._database.begin_migrated() as connection:
            return bool(connection.execute(write.returning(documents.c.key)).all())

    def delete(self, key: str, document: Document) -> bool:
        this_one = delete(documents).where(documents.c.key == key, documents.c.version == document.version)
        with self._database.begin_migrated() as connection:
            return bool(connection.execute(this_one).rowcount)

    def starting_with(self, prefix: str) -> dict[str, Document]:
        in_range = select(documents).where(documents.c.key >= prefix, documents.c.key < f"{prefix}~")
        with self._database.begin_migrated() as connection:
            return {row.key: Document(str(row.value), row.version) for row in connection.execute(in_range)}
