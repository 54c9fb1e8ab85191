"""Deleting old rows, and overwriting the space that erased ones took."""

from collections.abc import Iterator

from sqlalchemy import delete, select

from cloudmail.model.record import ERASED, FINAL, MailState
from cloudmail.stores.base import Documents, Purged, note_purged
from cloudmail.stores.sql import lookup
from cloudmail.stores.sql.database import Database
from cloudmail.stores.sql.lease import Outbox
from cloudmail.stores.sql.listing import PAGE
from cloudmail.stores.sql.schema import outbox, payloads

_LARGEST_TO_VACUUM = 200 * 2**20  # Senders wait meanwhile, and give up after five seconds.


def purge(shared: Outbox, documents: Documents, older_than: float, *, failed: bool) -> Iterator[Purged]:
    database, now, in_queue = shared.database, shared.sql.now, outbox.c.queue == shared.queue
    for state in sorted(FINAL if failed else ERASED):
        is_old = (outbox.c.state == state.value) & (outbox.c.finished_at <= now - older_than)
        while True:
            with database.begin(patient=True) as connection:
                old = connection.execute(select(*outbox.c["id", "campaign"]).where(in_queue, is_old).limit(PAGE)).all()
            if not (ids := [row.id for row in old]):
                break
            note_purged(documents, shared.queue, {row.campaign for row in old})
            with database.begin(patient=True) as connection:
                # The age is checked again, for a mail retried meanwhile, but in a form that no index invites.
                chosen = delete(outbox).where(in_queue, outbox.c.id.in_(ids), outbox.c.finished_at + older_than <= now)
                gone = connection.execute(chosen.returning(*lookup.INDEXED_COLUMNS)).all()
                lookup.remove(connection, shared.queue, gone)
                if state is MailState.FAILED:
                    is_gone = payloads.c.id.in_([row.id for row in gone])
                    connection.execute(delete(payloads).where(payloads.c.queue == shared.queue, is_gone))
            yield Purged(records=len(gone))


def wipe_free_space(database: Database) -> str | None:
    if database.dialect == "postgresql":
        return "PostgreSQL keeps old rows until it vacuums them, and in its write-ahead log and backups"
    with database.autocommit() as connection:
        size = connection.exec_driver_sql("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        if size.scalar_one() > _LARGEST_TO_VACUUM:
            return "the SQLite file is too large to rewrite while senders wait: run VACUUM on it at a quiet time"
        connection.exec_driver_sql("VACUUM")
        is_blocked = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
    return "a reader keeps old pages in SQLite's -wal file: erase again when it has finished" if is_blocked else None
