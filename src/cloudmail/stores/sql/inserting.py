"""Adding mail to the outbox. One whose id is taken is ignored."""

from collections.abc import Sequence
from itertools import groupby

from sqlalchemy import Connection, select

from cloudmail.payload.frames import StoredMail
from cloudmail.stores.sql import rows, schema
from cloudmail.stores.sql.lease import Outbox
from cloudmail.stores.sql.schema import outbox, payloads
from cloudmail.stores.sql.writing import write_rows


def insert_mails(connection: Connection, shared: Outbox, mails: Sequence[StoredMail]) -> int:
    """Return how many were new."""
    count = 0
    for is_inline, group in groupby(mails, key=lambda mail: len(mail.payload) <= schema.INLINE_BYTES):
        if is_inline:
            count += write_rows(connection, shared.sql.insert, [rows.new_row(shared.queue, mail) for mail in group])
        else:
            count += sum(_insert_large(connection, shared, mail) for mail in group)
    return count


def _insert_large(connection: Connection, shared: Outbox, mail: StoredMail) -> bool:
    """The payload goes first, so that even on a connection in autocommit no row is ever seen without it."""
    sql, key = shared.sql, {"of_queue": shared.queue, "of_id": mail.header.id}
    if connection.scalar(select(outbox.c.id).where(sql.is_mail), key):
        return False
    payload = {"queue": shared.queue, "id": mail.header.id, "payload": mail.payload}
    is_new_payload = connection.execute(sql.insert_payload, payload).first()
    is_new_row = connection.execute(sql.insert.returning(outbox.c.id), rows.new_row(shared.queue, mail)).first()
    if is_new_payload and not is_new_row:
        connection.execute(sql.erase_payload.where(payloads.c.payload == mail.payload), key)
    elif is_new_row and not is_new_payload:
        # What stood in the way is of an earlier mail with this key, which was purged or cut short.
        connection.execute(sql.erase_payload, key)
        connection.execute(sql.insert_payload, payload).close()
    return bool(is_new_row)
