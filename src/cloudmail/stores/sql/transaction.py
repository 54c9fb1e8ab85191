"""Joining the caller's transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, Engine, exc
from sqlalchemy.orm import Session, scoped_session

from cloudmail.errors import ConfigurationError
from cloudmail.stores.sql.identity import identity_of


@contextmanager
def joined(transaction: Any, engine: Engine, schema: str | None) -> Iterator[Connection]:
    """Lend the caller's connection, with our tables in `schema`. Its search path is not touched."""
    connection = _callers_connection(transaction, engine)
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
