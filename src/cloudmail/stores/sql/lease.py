"""A claimed row. Every write checks the claim's token."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import Connection, Update, select, update

from cloudmail.errors import LeaseLostError, UnreadableMailError
from cloudmail.model.header import Header, record_text
from cloudmail.model.progress import Progress
from cloudmail.model.record import ERASED, MailState
from cloudmail.stores.group_commit import GroupCommit
from cloudmail.stores.sql.database import Database
from cloudmail.stores.sql.schema import PROGRESS_COLUMNS, outbox, progress_of
from cloudmail.stores.sql.statements import Statements
from cloudmail.stores.sql.writing import write_rows

Write = Callable[[Connection], bool]

_PROGRESS_AND_LEASE = [*PROGRESS_COLUMNS, outbox.c.lease]


@dataclass(frozen=True)
class SqlLease:
    header: Header
    payload: bytes | None = field(repr=False)
    queue: str
    token: str
    database: Database
    sql: Statements
    commits: GroupCommit[Write, bool]

    def load(self) -> bytes:
        payload = self.payload
        if payload is None:
            with self.database.begin() as connection:
                payload = connection.scalar(self.sql.load_payload, self._key)
        if not isinstance(payload, bytes):
            raise UnreadableMailError("the stored mail's payload is missing")
        return payload

    def renew(self, seconds: float, progress: Progress | None = None) -> None:
        self._write(self.sql.hide, {"seconds": seconds}, progress)

    def release(self, progress: Progress, delay: float) -> None:
        values = {"state": MailState.PENDING.value, "lease": None}
        if delay:
            self._write(self.sql.hide, {**values, "seconds": delay}, progress)
        else:
            self._write(self.sql.put_back, values, progress)

    def finish(self, state: MailState, progress: Progress, subject: str | None = None) -> None:
        self._write(self.sql.finish, ending(state) | ({"subject": record_text(subject)} if subject else {}), progress)

    @property
    def _key(self) -> dict[str, Any]:
        return {"of_queue": self.queue, "of_id": self.header.id}

    def _write(self, statement: Update, values: dict[str, Any], progress: Progress | None) -> None:
        def write(connection: Connection) -> bool:
            if self._execute(connection, statement, values, progress, self.header.progress):
                return True
            # After a purge the id may be another mail's, with the same idempotency key.
            is_this_mail = self.sql.is_mail & (outbox.c.created_at == self.header.created_at)
            this_row = select(*_PROGRESS_AND_LEASE).where(is_this_mail)
            row = connection.execute(this_row.with_for_update(), self._key).first()
            if row is None:
                return False
            known = progress_of(row)
            if row.lease != self.token:
                self._add_accepted(connection, known, progress or known)
                return False
            merged = progress.with_accepted(known) if progress else None
            if merged and merged.is_delivered and "state" in values:
                return self._execute(connection, self.sql.finish, _as_sent(values), merged, known)
            return self._execute(connection, statement, values, merged, known)

        if not self.commits.submit(write):
            raise LeaseLostError

    def _execute(
        self,
        connection: Connection,
        statement: Update,
        values: dict[str, Any],
        progress: Progress | None,
        known: Progress,
    ) -> bool:
        conditions = {**self._key, "token": self.token, "known_outcomes": known.outcomes}
        is_done = write_rows(connection, statement, [conditions | values | (asdict(progress) if progress else {})])
        if is_done and self.payload is None and "payload" in values:
            connection.execute(self.sql.erase_payload, self._key)
        return bool(is_done)

    def _add_accepted(self, connection: Connection, known: Progress, progress: Progress) -> None:
        if (merged := known.with_accepted(progress)) == known:
            return
        values = asdict(merged)
        if merged.is_delivered:
            values |= {**ending(MailState.SENT), "finished_at": self.sql.now}
            connection.execute(self.sql.erase_payload, self._key)
        connection.execute(update(outbox).where(self.sql.is_mail).values(values), self._key)


def _as_sent(values: dict[str, Any]) -> dict[str, Any]:
    return ending(MailState.SENT) | ({"subject": values["subject"]} if "subject" in values else {})


def ending(state: MailState) -> dict[str, Any]:
    values = {"state": state.value, "lease": None, "visible_at": None}
    return {**values, "payload": None} if state in ERASED else values
