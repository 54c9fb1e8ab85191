"""The SQL outbox: one table is both the queue and the ledger."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice

from msgspec.structs import asdict
from sqlalchemy import Connection, Engine, delete, func, select, update

from cloudmail.errors import ConfigurationError
from cloudmail.model.header import PRIORITIES, Priority
from cloudmail.model.progress import SENT
from cloudmail.model.query import Query
from cloudmail.model.record import ERASED, FINAL, MailRecord, MailState
from cloudmail.payload.frames import StoredMail
from cloudmail.stores.base import Backlog, Check, Purged, Received
from cloudmail.stores.group_commit import GroupCommit
from cloudmail.stores.sql import schema
from cloudmail.stores.sql.database import Database, has_schema
from cloudmail.stores.sql.doctor import sql_checks
from cloudmail.stores.sql.lease import SqlLease, Write, ending
from cloudmail.stores.sql.listing import PAGE, newest_first
from cloudmail.stores.sql.schema import outbox, payloads
from cloudmail.stores.sql.statements import statements_for
from cloudmail.stores.sql.writing import write_rows


class SqlStore:
    put_size = 500

    def __init__(self, target: str | Engine, queue: str) -> None:
        self._database = Database(target)
        self._sql = statements_for(self._database.dialect)
        self._commits = GroupCommit(self._commit, limit=100)
        self._queue = queue
        self._in_queue = outbox.c.queue == queue
        self.name = self._database.name

    def setup(self) -> None:
        self._database.setup()

    def ping(self) -> None:
        self._database.setup()

    def close(self) -> None:
        self._database.close()

    def put(self, mails: Sequence[StoredMail], transaction: object = None) -> None:
        if transaction is None:
            with self._database.begin() as connection:
                self._insert(connection, mails)
            return

        from cloudmail.stores.sql.transaction import callers_connection  # The ORM is slow to import.

        with self._database.safe_errors():
            connection = callers_connection(transaction, self._database.engine)
            if not has_schema(connection):
                raise ConfigurationError(
                    "the outbox table is missing, and is never created inside your transaction: "
                    "call client.setup() at start-up, or run `cloudmail setup`"
                )
            self._insert(connection, mails)

    def receive(self, priority: Priority, limit: int, seconds: float) -> Received:
        token = secrets.token_hex(8)
        wanted = {"of_queue": self._queue, "of_priority": priority, "most": limit}
        if self._database.dialect == "sqlite":
            # An idle dispatcher must not take the write lock from the application.
            with self._database.begin() as connection:
                if connection.scalar(self._sql.due, {**wanted, "most": 1}) is None:
                    return Received([], is_full=False)
        with self._database.begin() as connection:
            rows = connection.execute(self._sql.claim, {**wanted, "token": token, "seconds": seconds}).all()
        leases = [
            SqlLease(schema.header_of(row), row.payload, self._queue, token, self._database, self._sql, self._commits)
            for row in rows
        ]
        return Received(sorted(leases, key=lambda lease: lease.header.due_at), is_full=len(rows) >= limit)

    def status(self, mail_id: str) -> MailRecord | None:
        with self._database.begin() as connection:
            row = connection.execute(
                select(*schema.RECORD_COLUMNS).where(self._sql.is_mail), self._key(mail_id)
            ).first()
        return None if row is None else schema.record_of(row)

    def cancel(self, mail_id: str) -> bool:
        key = self._key(mail_id)
        reached_nobody = ~outbox.c.outcomes.contains(SENT) & ~outbox.c.may_have_arrived
        at_rest = outbox.c.state.in_([MailState.PENDING.value, MailState.FAILED.value])
        cancel = update(outbox).where(self._sql.is_mail, at_rest, reached_nobody)
        with self._database.begin() as connection:
            if connection.execute(
                cancel.values(**ending(MailState.CANCELLED), finished_at=self._sql.now), key
            ).rowcount:
                connection.execute(self._sql.erase_payload, key)
                return True
            state = connection.scalar(select(outbox.c.state).where(self._sql.is_mail, reached_nobody), key)
        return state in (MailState.CANCELLED, MailState.EXPIRED)

    def retry(self, mail_id: str) -> bool:
        key = self._key(mail_id)
        is_failed = self._sql.is_mail & (outbox.c.state == MailState.FAILED.value)
        revive = update(outbox).where(is_failed)
        with self._database.begin() as connection:
            # Writing first takes SQLite's lock, which a transaction that has begun by reading may be refused.
            revived = revive.values(state=MailState.PENDING.value, visible_at=self._sql.now, finished_at=None)
            row = connection.execute(revived.returning(*schema.PROGRESS_COLUMNS), key).first()
            if row is not None:
                progress = asdict(schema.progress_of(row).restarted())
                connection.execute(update(outbox).where(self._sql.is_mail).values(progress), key)
        return row is not None

    def failed_ids(self) -> Iterator[str]:
        return (record.id for record in self.records(Query(state=MailState.FAILED)))

    def records(self, query: Query) -> Iterator[MailRecord]:
        return islice(filter(query.matches, newest_first(self._database, self._queue, query)), query.limit)

    def backlog(self) -> Backlog:
        is_due = (outbox.c.visible_at <= self._sql.now) | (outbox.c.state == MailState.PROCESSING.value)
        age = self._sql.now - func.min(self._sql.due_at).filter(is_due)
        unfinished = select(func.count(), age).where(self._in_queue, outbox.c.visible_at.is_not(None))
        with self._database.begin(patient=True) as connection:
            rows = {name: connection.execute(unfinished.where(outbox.c.priority == name)).one() for name in PRIORITIES}
        ages = [max(age, 0.0) for _, age in rows.values() if age is not None]
        return Backlog({name: count for name, (count, _) in rows.items()}, max(ages, default=None))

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
                write_rows(connection, self._sql.insert, [schema.new_row(self._queue, mail) for mail in group])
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
            self._sql.insert.returning(outbox.c.id), schema.new_row(self._queue, mail)
        ).first()
        if is_new_payload and not is_new_row:
            connection.execute(self._sql.erase_payload.where(payloads.c.payload == mail.payload), key)
        elif is_new_row and not is_new_payload:
            # What stood in the way is of an earlier mail with this key, which was purged or cut short.
            connection.execute(self._sql.erase_payload, key)
            connection.execute(self._sql.insert_payload, payload).close()
