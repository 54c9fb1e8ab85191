"""Kept bodies and files, as rows of `cloudmail_contents`."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Executable, Row, delete, insert, select

from cloudmail.payload.frames import Packed
from cloudmail.stores.sql.database import Database
from cloudmail.stores.sql.schema import contents

_PAGE = 100


class SqlContents:
    def __init__(self, database: Database, queue: str) -> None:
        self._database = database
        self._queue = queue
        self._in_queue = contents.c.queue == queue

    def put(self, name: str, content: Packed, expires_at: float) -> None:
        row = {"expires_at": expires_at, "size": content.size, "payload": content.payload}
        with self._database.begin() as connection:
            connection.execute(delete(contents).where(self._is(name)))
            connection.execute(insert(contents), {"queue": self._queue, "id": name, **row})

    def get(self, name: str, now: float) -> Packed | None:
        content = select(*contents.c["size", "payload"]).where(self._is(name), contents.c.expires_at > now)
        found = self._run(content.execution_options(binary_results=True))
        return Packed(found[0].size, found[0].payload) if found else None

    def expiry_of(self, name: str) -> float | None:
        found = self._run(select(contents.c.expires_at).where(self._is(name)))
        return float(found[0].expires_at) if found else None

    def delete(self, name: str) -> None:
        self._run(delete(contents).where(self._is(name)).returning(contents.c.id))

    def ids(self, prefix: str = "") -> Iterator[str]:
        """The lower bound spares reading the kept bodies. No upper one would hold in every collation."""
        has_prefix = (contents.c.id >= prefix) & contents.c.id.startswith(prefix)
        return (row.id for row in self._run(select(contents.c.id).where(self._in_queue, has_prefix)))

    def delete_expired(self, now: float) -> Iterator[int]:
        is_expired = self._in_queue & (contents.c.expires_at <= now)
        while page := [row.id for row in self._run(select(contents.c.id).where(is_expired).limit(_PAGE))]:
            yield len(self._run(delete(contents).where(is_expired, contents.c.id.in_(page)).returning(contents.c.id)))

    def _is(self, name: str) -> ColumnElement[bool]:
        return self._in_queue & (contents.c.id == name)

    def _run(self, statement: Executable) -> Sequence[Row[Any]]:
        with self._database.begin() as connection:
            return connection.execute(statement).all()
