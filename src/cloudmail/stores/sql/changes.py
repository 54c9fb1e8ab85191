"""What an operator does to one row of the outbox, each under the row's lock."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, Row, update

from cloudmail.model import transitions
from cloudmail.model.erasure import Erasure
from cloudmail.model.record import MailState
from cloudmail.stores.sql import lookup, rows
from cloudmail.stores.sql.lease import Outbox, ending
from cloudmail.stores.sql.schema import outbox


class Changes:
    """The changes of one transaction."""

    def __init__(self, shared: Outbox, connection: Connection) -> None:
        self._queue = shared.queue
        self._sql = shared.sql
        self._connection = connection
        self._record = rows.RECORDS.where(self._sql.is_mail)

    def cancel(self, mail_id: str, *, frees_key: bool = False) -> bool:
        if (row := self._lock(mail_id)) is None:
            return False
        stored = rows.read_status(row)
        status = transitions.cancel(stored)
        if status.state is not stored.state:
            origin = rows.origin_values(rows.read_row_summary(row))
            self._end(mail_id, status.state, origin | {"finished_at": self._sql.now})
        is_stopped = transitions.will_reach_nobody(status)
        if is_stopped and frees_key and row.campaign is None:
            self._update(mail_id, {"is_key_free": True})
        return is_stopped

    def retry(self, mail_id: str, now: float) -> bool:
        row = self._lock(mail_id)
        if row is None or row.state != MailState.FAILED:
            return False
        progress = rows.read_header(row).header.progress.restarted(now)
        values = rows.progress_values(progress)
        values |= {"state": "pending", "visible_at": self._sql.now, "stored_at": self._sql.now, "finished_at": None}
        self._update(mail_id, values)
        return True

    def erase(self, mail_id: str, erasure: Erasure) -> bool:
        if (row := self._lock(mail_id)) is None:
            return True
        stored = rows.read_status(row)
        erased = erasure.apply(rows.read_header(row).header, rows.read_row_summary(row), stored.state)
        if erased is None:
            return False
        status, summary = erased
        values = rows.progress_values(status.progress) | rows.summary_values(summary)
        values |= rows.origin_values(summary)
        if status.state is not stored.state:
            values["finished_at"] = self._sql.now
        lookup.remove(self._connection, self._queue, [row])
        values["is_indexed"] = None  # The other recipients are indexed again.
        self._end(mail_id, status.state, values)
        return True

    def _lock(self, mail_id: str) -> Row[Any] | None:
        self._connection.execute(self._sql.lock, self._key(mail_id)).close()
        return self._connection.execute(self._record, self._key(mail_id)).first()

    def _end(self, mail_id: str, state: MailState, values: dict[str, Any]) -> None:
        self._update(mail_id, values | ending(state))
        self._connection.execute(self._sql.erase_payload, self._key(mail_id))

    def _update(self, mail_id: str, values: dict[str, Any]) -> None:
        self._connection.execute(update(outbox).where(self._sql.is_mail).values(values), self._key(mail_id))

    def _key(self, mail_id: str) -> dict[str, str]:
        return {"of_queue": self._queue, "of_id": mail_id}


@contextmanager
def changing(shared: Outbox) -> Iterator[Changes]:
    with shared.database.begin() as connection:
        yield Changes(shared, connection)
