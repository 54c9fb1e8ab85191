"""Real SQLite and PostgreSQL on the simulated clock, with faults before and after each transaction."""

from contextlib import contextmanager

from sqlalchemy import Engine, event, exc

from cloudmail.stores.sql.postgres import PostgresServer
from cloudmail.stores.sql.sqlite import SqliteFile

_SQLSTATES = {"403": "42501", "404": "42P01", "503": "57P03", "cut": None}


@contextmanager
def simulated_database(patch, scheduler, faults):
    """An outage of "the table" is one of the documents, which hold the pauses and suppressions."""
    connectors = set()

    def on_our_clock(statement):
        now = f"{scheduler.now:.6f}"
        for clock in ("clock_timestamp()", "statement_timestamp()"):
            statement = statement.replace(clock, f"to_timestamp({now})")
        return statement.replace("(julianday('now') - 2440587.5) * 86400", now)

    def before_statement(connection, cursor, statement, parameters, context, is_many):
        if "cloudmail_documents" in statement and (error := faults.outage_of("table/documents")):
            raise _error(error)
        return on_our_clock(statement), parameters

    @contextmanager
    def request(connector, *, is_poll=False):
        connectors.add(connector)
        if error := faults.before_request("queue", is_poll=is_poll):
            raise _error(error)
        with scheduler.atomically():
            yield
        if faults.is_reply_lost(is_poll=is_poll):
            raise _error("cut")

    def wrap(kind):
        real_begin, real_peek = kind.begin, kind.peek

        @contextmanager
        def begin(self, **options):
            with request(self), real_begin(self, **options) as connection:
                yield connection

        def peek(self, query):
            with request(self, is_poll=True):
                return real_peek(self, on_our_clock(query))

        patch.setattr(kind, "begin", begin)
        patch.setattr(kind, "peek", peek)

    wrap(SqliteFile)
    wrap(PostgresServer)
    event.listen(Engine, "before_cursor_execute", before_statement, retval=True)
    try:
        yield
    finally:
        event.remove(Engine, "before_cursor_execute", before_statement)
        for connector in connectors:
            connector.close()


class _DriverError(Exception):
    def __init__(self, name):
        super().__init__(f"simulated {name}")
        self.sqlstate = _SQLSTATES[name]


def _error(name):
    return exc.OperationalError(None, None, _DriverError(name))
