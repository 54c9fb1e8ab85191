"""Joining the caller's transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, Engine, exc
from sqlalchemy.orm import Session, scoped_session

from cloudmail.errors import ConfigurationError, MigrationError
from cloudmail.stores.sql import catalog, migrations
from cloudmail.stores.sql.database import Database
from cloudmail.stores.sql.urls import identity_of


@contextmanager
def joined(transaction: Any, database: Database) -> Iterator[Connection]:
    """Lend the caller's connection, if the outbox is ready for it. If it is not, the transaction stays usable."""
    database.require_supported()
    with database.safe_errors(), _in_schema(_callers_connection(transaction, database.engine), database.schema) as lent:
        if not migrations.is_current(lent):
            fault = "missing, and is never created"
            if catalog.has_outbox(lent):
                fault = "from an earlier release, and is never upgraded"
            raise MigrationError(
                f"the outbox table is {fault} inside your transaction: "
                "call client.setup() at start-up, or run `cloudmail setup`"
            )
        yield lent


@contextmanager
def _in_schema(connection: Connection, schema: str | None) -> Iterator[Connection]:
    """Put our tables in `schema`. The connection's search path is not touched."""
    if schema is None:
        yield connection
        return
    theirs = connection.get_execution_options().get("schema_translate_map")
    try:
        yield connection.execution_options(schema_translate_map={None: schema})
    finally:
        connection.execution_options(schema_translate_map=theirs)


def _callers_connection(transaction: Any, engine: Engine) -> Connection:
    if isinstance(transaction, Session | scoped_session):
        try:
            transaction = transaction.connection()
        except exc.UnboundExecutionError:
            raise ConfigurationError(
                "transaction is a Session with no single bind: give its connection to the store's database"
            ) from None
    if not isinstance(transaction, Connection):
        raise ConfigurationError(
            f"transaction must be a SQLAlchemy Session or Connection, not {type(transaction).__name__}"
            + (": use send_async" if hasattr(transaction, "run_sync") else "")
        )
    theirs = transaction.engine.url
    if transaction.engine.pool is not engine.pool and identity_of(theirs) != identity_of(engine.url):
        raise ConfigurationError(
            f"transaction is on another database ({theirs.set(query={})}) than the store, "
            "where no dispatcher would find the mail: give both the same URL"
        )
    return transaction
