"""Reading records a page at a time, with no transaction left open in between."""

from collections.abc import Iterator

from sqlalchemy import func, select, tuple_

from cloudmail.model.query import Query
from cloudmail.model.record import MailRecord
from cloudmail.stores.sql.database import Database
from cloudmail.stores.sql.rows import RECORD_COLUMNS, read_record, to_json
from cloudmail.stores.sql.schema import outbox

PAGE = 500


def newest_first(database: Database, queue: str, query: Query) -> Iterator[MailRecord]:
    """Every record that matches, and perhaps a few more: the text searches here only narrow the field."""
    rows = select(*RECORD_COLUMNS).where(outbox.c.queue == queue)
    if query.state is not None:
        rows = rows.where(outbox.c.state == query.state.value)
    if query.since is not None:
        rows = rows.where(outbox.c.created_at >= query.since)
    if query.to is not None and query.to.isascii():  # SQLite knows the case of ASCII letters only.
        rows = rows.where(func.lower(outbox.c.recipients).contains(to_json(query.to.lower()), autoescape=True))
    for key, value in query.tags.items():
        rows = rows.where(outbox.c.tags.contains(f"{to_json(key)}:{to_json(value)}", autoescape=True))
    size = min(PAGE, query.limit or PAGE)
    first_page = next_page = rows.order_by(outbox.c.created_at.desc(), outbox.c.id.desc()).limit(size)
    while True:
        with database.begin(patient=True) as connection:
            page = connection.execute(next_page).all()
        yield from map(read_record, page)
        if len(page) < size:
            return
        next_page = first_page.where(tuple_(outbox.c.created_at, outbox.c.id) < (page[-1].created_at, page[-1].id))
