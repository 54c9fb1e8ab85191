"""The SQL outbox: one table is both the queue and the ledger."""

import math
import secrets
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import compress, islice, takewhile

from sqlalchemy import Connection, func, select

from cloudmail.errors import PermissionDeniedError
from cloudmail.model.erasure import Erasure
from cloudmail.model.header import PRIORITIES, Priority
from cloudmail.model.query import Query
from cloudmail.model.record import MailRecord, MailState
from cloudmail.model.transitions import Status
from cloudmail.payload.frames import Packed, StoredMail
from cloudmail.stores.base import Backlog, Check, Description, Lease, Purged, Received, Settlement
from cloudmail.stores.group_commit import GroupCommit
from cloudmail.stores.sql import housekeeping, lookup, rows
from cloudmail.stores.sql.changes import Changes, changing
from cloudmail.stores.sql.contents import SqlContents
from cloudmail.stores.sql.database import Database
from cloudmail.stores.sql.doctor import sql_checks
from cloudmail.stores.sql.documents import SqlDocuments
from cloudmail.stores.sql.indexes import IndexBuilder
from cloudmail.stores.sql.inserting import OnConnection, insert_mails
from cloudmail.stores.sql.lease import Outbox, SqlLease, Write
from cloudmail.stores.sql.listing import newest_first
from cloudmail.stores.sql.members import LET_OTHERS_WRITE, SqlMembers
from cloudmail.stores.sql.schema import outbox
from cloudmail.stores.sql.statements import due_priorities_query, statements_for

_CANCELS_IN_A_COMMIT = 200
_PROBE = {"of_queue": "", "of_id": "probe"}  # No queue has this name.


class SqlStore:
    """One queue in the outbox of a SQLite file or a PostgreSQL database."""

    put_size = 500
    records_all_waiting_mail = True

    def __init__(self, database: Database, queue: str, *, is_borrowed: bool = False) -> None:
        self._database = database
        self._is_borrowed = is_borrowed
        self._indexes = IndexBuilder(database)
        self._sql = statements_for(self._database.dialect)
        self._outbox = Outbox(queue, self._database, self._sql, GroupCommit(self._commit, limit=100))
        self._due_priorities_query = due_priorities_query(self._database.dialect, self._database.schema, queue)
        self.queue = queue
        self._in_queue = outbox.c.queue == queue
        self.name = self._database.name
        self.documents = SqlDocuments(self._database)
        self.contents = SqlContents(self._database, queue)
        self.members = SqlMembers(self._outbox)

    def queue_names(self) -> set[str]:
        """Hop along the primary key, which spares reading every row."""
        names: list[str] = [""]
        with self._database.begin() as connection:
            while name := connection.scalar(select(func.min(outbox.c.queue)).where(outbox.c.queue > names[-1])):
                names.append(name)
        return set(names[1:])

    def for_queue(self, queue: str) -> "SqlStore":
        return SqlStore(self._database, queue, is_borrowed=True)

    def describe(self) -> Description:
        return self._database.describe()

    def require_existing(self) -> None:
        self._database.require_existing()

    def setup(self) -> None:
        self._database.setup()

    def ping(self) -> None:
        self._database.prepare()

    def probe(self) -> None:
        """Commit a row and its deletion, since a full disk and a standby both answer reads."""
        with suppress(PermissionDeniedError), self._database.begin() as connection:
            connection.execute(self._sql.insert_payload, {"queue": "", "id": "probe", "payload": b""}).close()
            connection.execute(self._sql.erase_payload, _PROBE)

    def close(self) -> None:
        self._indexes.close()
        if not self._is_borrowed:
            self._database.close()

    def put(self, mails: Sequence[StoredMail], transaction: object = None) -> None:
        with self._begin(transaction) as connection:
            insert_mails(OnConnection(connection), self._sql, self.queue, mails)

    def cutoff(self) -> float:
        with self._database.begin() as connection:
            return float(connection.execute(select(self._sql.now)).scalar_one())

    def has_had_mail(self) -> bool:
        with self._database.begin() as connection:
            return connection.scalar(select(outbox.c.id).where(self._in_queue).limit(1)) is not None

    def due_priorities(self) -> list[Priority]:
        row = self._database.peek(self._due_priorities_query)
        return [priority for priority, is_due in zip(PRIORITIES, row, strict=True) if is_due]

    def receive(
        self, priority: Priority, limit: int, seconds: float, screen_before: float = 0, paused: Collection[str] = ()
    ) -> Received:
        token = secrets.token_hex(8)
        wanted = {"of_queue": self.queue, "of_priority": priority, "most": limit}
        if self._database.dialect == "sqlite":
            # An idle dispatcher must not take the write lock from the application.
            with self._database.begin() as connection:
                if connection.scalar(self._sql.due, {**wanted, "most": 1}) is None:
                    return Received([], is_full=False)
        with self._database.begin() as connection:
            claimed = connection.execute(self._sql.claim, wanted | {"token": token, "seconds": seconds}).all()
        leases = [SqlLease(self._outbox, row, token) for row in claimed]
        for campaign in paused:
            idle = (each.header for each in leases if each.header.progress.batch is None)
            if parked := [header.id for header in idle if header.campaign == campaign]:
                self.members.park_claimed(campaign, priority, parked, token)
                leases = [lease for lease in leases if lease.header.id not in parked]
        return Received(sorted(leases, key=lambda lease: lease.header.due_at), is_full=len(claimed) >= limit)

    def write_ahead(self, settlements: Sequence[Settlement]) -> list[Lease]:
        """Only a campaign's row has all that an ending would otherwise add to it."""
        wanted = [
            (each.lease, Status(each.state, each.progress), each.seconds)
            for each in takewhile(lambda each: each.lease.header.campaign, settlements)
            if isinstance(each.lease, SqlLease)
        ]
        results: list[bool] = []

        def write_all(connection: Connection) -> bool:
            results[:] = [lease.write_of(status, seconds)(connection) for lease, status, seconds in wanted]
            return True

        self._outbox.commits.submit(write_all)
        written = list(compress(wanted, results))
        for lease, status, _ in written:
            lease.written_ahead = None if status.state is MailState.PROCESSING else status
        return [lease for lease, _, _ in written]

    def status(self, mail_id: str) -> MailRecord | None:
        record = rows.RECORDS.where(self._sql.is_mail)
        with self._database.begin() as connection:
            row = connection.execute(record, self._key(mail_id)).first()
        return None if row is None else rows.read_record(row)

    def cancel(self, mail_id: str, *, frees_key: bool = False, transaction: object = None) -> bool:
        with self._begin(transaction) as connection:
            return Changes(self._outbox, connection).cancel(mail_id, frees_key=frees_key)

    def cancel_all(self, mail_ids: Sequence[str]) -> None:
        for start in range(0, len(mail_ids), _CANCELS_IN_A_COMMIT):
            with changing(self._outbox) as changes:
                for mail_id in mail_ids[start : start + _CANCELS_IN_A_COMMIT]:
                    changes.cancel(mail_id)
            time.sleep(LET_OTHERS_WRITE)

    def erase(self, mail_id: str, erasure: Erasure) -> bool:
        with changing(self._outbox) as changes:
            return changes.erase(mail_id, erasure)

    def wipe_free_space(self) -> str | None:
        return housekeeping.wipe_free_space(self._database)

    def payload(self, mail_id: str) -> Packed | None:
        key = self._key(mail_id)
        with self._database.begin(patient=True) as connection:
            row = connection.execute(select(outbox.c.size, outbox.c.payload).where(self._sql.is_mail), key).first()
            payload = row and (row.payload or connection.scalar(self._sql.load_payload, key))
        return Packed(row.size, payload) if row and isinstance(payload, bytes) else None

    def retry(self, mail_id: str) -> bool:
        with changing(self._outbox) as changes:
            return changes.retry(mail_id, time.time())

    def records(self, query: Query) -> Iterator[MailRecord]:
        return islice(filter(query.matches, newest_first(self._database, self.queue, query)), query.limit)

    def scan(self) -> Iterator[MailRecord]:
        return self.records(Query())

    def index_new(self) -> Iterator[int]:
        self._indexes.build_in_background()
        for count in lookup.catch_up(self._database, self.queue):
            yield count
            time.sleep(LET_OTHERS_WRITE)

    def index_all(self) -> Iterator[int]:
        self._indexes.build()
        batches = 0
        for count in self.index_new():
            batches += 1
            yield count
        if batches > 1:
            lookup.refresh_statistics(self._database)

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
        return housekeeping.purge(self._outbox, self.documents, older_than, failed=failed)

    def checks(self) -> Iterator[Check]:
        return sql_checks(self._database)

    def _begin(self, transaction: object) -> AbstractContextManager[Connection]:
        if transaction is None:
            return self._database.begin()
        from cloudmail.stores.sql.transaction import joined  # The ORM is slow to import.

        return joined(transaction, self._database)

    def _key(self, mail_id: str) -> dict[str, str]:
        return {"of_queue": self.queue, "of_id": mail_id}

    def _commit(self, writes: list[Write]) -> list[bool]:
        with self._database.begin() as connection:
            return [write(connection) for write in writes]
