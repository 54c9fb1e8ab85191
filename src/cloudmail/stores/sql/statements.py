"""The statements that run for every mail, built once for each dialect."""

import time
from functools import cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Double,
    Integer,
    Text,
    any_,
    bindparam,
    case,
    cast,
    delete,
    extract,
    func,
    literal_column,
    select,
    update,
)
from sqlalchemy.dialects import postgresql, sqlite

from cloudmail.model.record import MailState
from cloudmail.payload.frames import FORMAT
from cloudmail.stores.sql.schema import HEADER_COLUMNS, outbox, payloads

_PROCESSING = literal_column(f"'{MailState.PROCESSING}'", Text)


class Statements:
    def __init__(self, dialect: str) -> None:
        is_postgres = dialect == "postgresql"
        insert = postgresql.insert if is_postgres else sqlite.insert
        later = func.greatest if is_postgres else func.max
        self.now: ColumnElement[Any]
        if is_postgres:
            # As a subquery the clock is read once, which lets a comparison with it use an index.
            self.now = select(cast(extract("epoch", func.clock_timestamp()), Double)).scalar_subquery()
        else:
            self.now = bindparam("now", callable_=time.time, type_=Double)  # SQLite's clock is this machine's.

        self.due_at = later(outbox.c.created_at, func.coalesce(outbox.c.send_at, outbox.c.created_at))
        visible_at = later(self.now, bindparam("not_before", type_=Double))
        self.insert = insert(outbox).values(visible_at=visible_at).on_conflict_do_nothing()
        self.insert_payload = insert(payloads).on_conflict_do_nothing().returning(payloads.c.id)

        in_queue = outbox.c.queue == bindparam("of_queue")
        self.due = (
            select(outbox.c.id)
            .where(in_queue, outbox.c.priority == bindparam("of_priority"))
            .where(outbox.c.visible_at <= self.now, outbox.c.format <= FORMAT)
            .order_by(outbox.c.visible_at)
            .limit(bindparam("most", type_=Integer))
            .with_for_update(skip_locked=True)
            .correlate(None)
        )
        # PostgreSQL may run an IN subquery more than once, and so claim more than the limit. An array is built once.
        is_due = (
            outbox.c.id == any_(func.array(self.due.scalar_subquery())) if is_postgres else outbox.c.id.in_(self.due)
        )
        was_abandoned = outbox.c.state == _PROCESSING
        hidden_until = self.now + bindparam("seconds", type_=Double)
        self.claim = (
            update(outbox)
            .where(in_queue, is_due)
            .values(
                state=_PROCESSING,
                lease=bindparam("token"),
                visible_at=hidden_until,
                crashes=outbox.c.crashes + case((was_abandoned, 1), else_=0),
                may_have_arrived=outbox.c.may_have_arrived | was_abandoned,
            )
            .returning(*HEADER_COLUMNS, outbox.c.payload)
        )

        # These set whichever other columns their parameters name. They miss the row if the lease is another's, and
        # also if an earlier holder has recorded an acceptance meanwhile, which they would undo.
        self.is_mail = in_queue & (outbox.c.id == bindparam("of_id"))
        leased = update(outbox).where(
            self.is_mail, outbox.c.lease == bindparam("token"), outbox.c.outcomes == bindparam("known_outcomes")
        )
        self.hide = leased.values(visible_at=hidden_until)
        self.put_back = leased.values(visible_at=self.due_at)
        self.finish = leased.values(finished_at=self.now)

        is_payload = (payloads.c.queue == bindparam("of_queue")) & (payloads.c.id == bindparam("of_id"))
        self.load_payload = select(payloads.c.payload).where(is_payload)
        self.erase_payload = delete(payloads).where(is_payload)


@cache
def statements_for(dialect: str) -> Statements:
    return Statements(dialect)
