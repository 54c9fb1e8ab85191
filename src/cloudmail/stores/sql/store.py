"""The SQL outbox: one table is both the queue and the ledger."""

import math
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby, islice

from sqlalchemy import Connection, Engine, delete, func, select, update

from cloudmail.errors import ConfigurationError, PermissionDeniedError
from cloudmail.model import transitions
from cloudmail.model.header import PRIORITIES, Priority
from cloudmail.model.query import Query
from cloudmail.model.record import ERASED, FINAL, MailRecord, MailState
from cloudmail.payload.frames import StoredMail
from cloudmail.stores.base import Backlog, Check, Description, Purged, Received
from cloudmail.stores.group_commit import GroupCommit
from cloudmail.stores.sql import rows, schema
from cloudmail.stores.sql.catalog import has_outbox
from cloudmail.stores.sql.database import Database
from cloudmail.stores.sql.doctor import sql_checks
from cloudmail.stores.sql.documents import SqlDocuments
from cloudmail.stores.sql.lease import Outbox, SqlLease, Write, ending
from cloudmail.stores.sql.listing import PAGE, newest_first
from cloudmail.stores.sql.schema import outbox, payloads
from cloudmail.stores.sql.statements import due_priorities_query, statements_for
from cloudmail.stores.sql.writing import write_rows

_PROBE = {"of_queue": "", "of_id": "probe"}  # No queue has this name.


class SqlStore:
    """One queue in the outbox of a SQLite file or a PostgreSQL database."""

    put_size = 500

    def __init__(self, target: str | Engine, queue: str) -> None:
        self._database = Database(target)
        self._sql = statements_for(self._database.dialect)
        self._outbox = Outbox(queue, self._database, self._sql, GroupCommit(self._commit, limit=100))
        self._due_priorities_query = due_priorities_query(self._database.dialect, self._database.schema, queue)
        self._queue = queue
        self._in_queue = outbox.c.queue == queue
        self.name = self._database.name
        self.documents = SqlDocuments(self._database)

    def describe(self) -> Description:
        return self._database.describe()

    def require_existing(self) -> None:
        self._database.require_existing()

    def setup(self) -> None:
        self._database.create_if_missing()
        self._database.migrate()

    def ping(self) -> None:
        self._database.create_if_missing()

    def probe(self) -> None:
        """Commit a row and its deletion, since a full disk and a standby both answer reads."""
        with suppress(PermissionDeniedError), self._database.begin() as connection:
            connection.execute(self._sql.insert_payload, {"queue": "", "id": "probe", "payload": b""}).close()
            connection.execute(self._sql.erase_payload, _PROBE)

    def close(self) -> None:
        self._database.close()

    def put(self, mails: Sequence[StoredMail], transaction: object = None) -> None:
        if transaction is None:
            with self._database.begin() as connection:
                self._insert(connection, mails)
            return

        from cloudmail.stores.sql.transaction import joined  # The ORM is slow to import.

        database = self._database
        database.require_supported()
        with database.safe_errors(), joined(transaction, database.engine, database.schema) as connection:
            if not has_outbox(connection):
                raise ConfigurationError(
                    "the outbox table is missing, and is never created inside your transaction: "
                    "call client.setup() at start-up, or run `cloudmail setup`"
                )
            self._insert(connection, mails)

    def due_priorities(self) -> list[Priority]:
        row = self._database.peek(self._due_priorities_query)
        return [priority for priority, is_due in zip(PRIORITIES, row, strict=True) if is_due]

    def receive(self, priority: Priority, limit: int, seconds: float) -> Received:
        token = secrets.token_hex(8)
        wanted = {"of_queue": self._queue, "of_priority": priority, "most": limit}
        if self._database.dialect == "sqlite":
            # An idle dispatcher must not take the write lock from the application.
            with self._database.begin() as connection:
                if connection.scalar(self._sql.due, {**wanted, "most": 1}) is None:
                    return Received([], is_full=False)
        has_refusals = self._database.is_migrated()
        claim = self._sql.claim_with_refusals if has_refusals else self._sql.claim
        with self._database.begin() as connection:
            claimed = connection.execute(claim, {**wanted, "token": token, "seconds": seconds}).all()
        leases = [SqlLease(self._outbox, row, token, has_refusals=has_refusals) for row in claimed]
        return Received(sorted(leases, key=lambda lease: lease.header.due_at), is_full=len(leases) >= limit)

    def status(self, mail_id: str) -> MailRecord | None:
        with self._database.begin() as connection:
            row = connection.execute(select(*rows.RECORD_COLUMNS).where(self._sql.is_mail), self._key(mail_id)).first()
        return None if row is None else rows.read_record(row)

    def cancel(self, mail_id: str) -> bool:
        key = self._key(mail_id)
        with self._database.begin() as connection:
            if (row := connection.execute(self._sql.lock, key).first()) is None:
                return False
            stored = rows.read_status(row)
            status = transitions.cancel(stored)
            if status.state is not stored.state:
                cancel = update(outbox).where(self._sql.is_mail)
                connection.execute(cancel.values(**ending(status.state), finished_at=self._sql.now), key)
                connection.execute(self._sql.erase_payload, key)
        return transitions.will_reach_nobody(status)

    def retry(self, mail_id: str) -> bool:
        key, has_refusals = self._key(mail_id), self._database.is_migrated()
        with self._database.begin() as connection:
            row = connection.execute(self._sql.lock, key).first()
            if row is None or row.state != MailState.FAILED:
                return False
            values = rows.progress_values(rows.read_status(row).progress.restarted(), with_refusals=has_refusals)
            values |= {"state": MailState.PENDING.value, "visible_at": self._sql.now, "finished_at": None}
            connection.execute(update(outbox).where(self._sql.is_mail).values(values), key)
        return True

    def failed_ids(self) -> Iterator[str]:
        return (record.id for record in self.records(Query(state=MailState.FAILED)))

    def records(self, query: Query) -> Iterator[MailRecord]:
        return islice(filter(query.matches, newest_first(self._database, self._queue, query)), query.limit)

    def backlog(self) -> Backlog:
        is_due = (outbox.c.visible_at <= self._sql.now) | (outbox.c.state == MailState.PROCESSING.value)
        age = self._sql.now - func.min(self._sql.due_at).filter(is_due)
        unfinished = select(func.count(), age).where(self._in_queue, outbox.c.visible_at.is_not(None))
        with self._database.begin(patient=True) as connection:
            lanes = {name: connection.execute(unfinished.where(outbox.c.priority == name)).one() for name in PRIORITIES}
        ages = [max(age, 0.0) for _, age in lanes.values() if age is not None and math.isfinite(age)]
        return Backlog({name: count for name, (count, _) in lanes.items()}, max(ages, default=None))

    def count_failed(self) -> int:
        is_failed = (outbox.c.state == MailState.FAILED.value) & outbox.c.finished_at.is_not(None)
        with self._database.begin(patient=True) as connection:
            return connection.scalar(select(func.count()).where(self._in_queue, is_failed)) or 0

    def purge(self, older_than: float, *, failed: bool, outwait_leases: Callable[[], bool]) -> Iterator[Purged]:
        for state in sorted(FINAL if failed else ERASED):
            is_old = (outbox.c.state == state.value) & (outbox.c.finished_at <= self._sql.now - older_than)
            while True:
                with self._database.begin(patient=True) as connection:
                    ids = connection.scalars(select(outbox.c.id).where(self._in_queue, is_old).limit(PAGE)).all()
                if not ids:
                    break
                with self._database.begin(patient=True) as connection:
                    # The age is checked again, for a mail retried meanwhile, but in a form that no index invites.
                    is_still_old = outbox.c.finished_at + older_than <= self._sql.now
                    chosen = delete(outbox).where(self._in_queue, outbox.c.id.in_(ids), is_still_old)
                    gone = connection.scalars(chosen.returning(outbox.c.id)).all()
                    if state is MailState.FAILED:
                        connection.execute(
                            delete(payloads).where(payloads.c.queue == self._queue, payloads.c.id.in_(gone))
                        )
                yield Purged(records=len(gone))

    def checks(self) -> Iterator[Check]:
        return sql_checks(self._database)

    def _key(self, mail_id: str) -> dict[str, str]:
        return {"of_queue": self._queue, "of_id": mail_id}

    def _commit(self, writes: list[Write]) -> list[bool]:
        with self._database.begin() as connection:
            return [write(connection) for write in writes]

    def _insert(self, connection: Connection, mails: Sequence[StoredMail]) -> None:
        for is_inline, group in groupby(mails, key=lambda mail: len(mail.payload) <= schema.INLINE_BYTES):
            if is_inline:
                write_rows(connection, self._sql.insert, [rows.new_row(self._queue, mail) for mail in group])
            else:
                for mail in group:
                    self._insert_large(connection, mail)

    def _insert_large(self, connection: Connection, mail: StoredMail) -> None:
        """The payload goes first, so that even on a connection in autocommit no row is ever seen without it."""
        key = self._key(mail.header.id)
        if connection.scalar(select(outbox.c.id).where(self._sql.is_mail), key):
            return
        payload = {"queue": self._queue, "id": mail.header.id, "payload": mail.payload}
        is_new_payload = connection.execute(self._sql.insert_payload, payload).first()
        is_new_row = connection.execute(
            self._sql.insert.returning(outbox.c.id), rows.new_row(self._queue, mail)
        ).first()
        if is_new_payload and not is_new_row:
            connection.execute(self._sql.erase_payload.where(payloads.c.payload == mail.payload), key)
        elif is_new_row and not is_new_payload:
            # What stood in the way is of an earlier mail with this key, which was purged or cut short.
            connection.execute(self._sql.erase_payload, key)
            connection.execute(self._sql.insert_payload, payload).close()
