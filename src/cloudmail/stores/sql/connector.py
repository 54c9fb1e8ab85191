"""Where the outbox's connections come from."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from typing import Any, Protocol

from sqlalchemy import Connection, Engine, exc

READ_ONLY = "25006"
_PEEK_CONNECTION_LASTS = 60  # It only reads, so nothing else would show that it leads to an old primary.


def sqlstate_of(error: Exception) -> str:
    cause = getattr(error, "orig", None)
    return str(getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None) or "")  # psycopg 3, and 2.


class Connector(Protocol):
    engine: Engine
    schema: str | None
    """The one that the URL names."""

    def begin(self, *, patient: bool) -> AbstractContextManager[Connection]:
        """Open a transaction. A `patient` one is for reports and housekeeping, whose statements may take long."""

    def autocommit(self) -> AbstractContextManager[Connection]:
        """Give a patient connection for statements that cannot run in a transaction."""

    def peek(self, query: str) -> Sequence[Any]:
        """Return the one row of a query, at the least cost. A failure of the driver is an `OSError`."""

    def close(self) -> None: ...


class PooledEngine:
    """An engine with a pool, such as the application's own, which is used as it is and never closed."""

    schema: str | None = None

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._pid = os.getpid()
        self._peeking: Any = None
        """A PostgreSQL connection outside the pool and in autocommit, so that a peek is one round trip."""
        self._peeking_until = 0.0
        self._peek_lock = threading.Lock()

    @contextmanager
    def begin(self, *, patient: bool) -> Iterator[Connection]:
        with self._connect() as connection, connection.begin():
            yield connection

    @contextmanager
    def autocommit(self) -> Iterator[Connection]:
        with self._connect() as connection:
            yield connection.execution_options(isolation_level="AUTOCOMMIT")

    def peek(self, query: str) -> Sequence[Any]:
        self._forget_parents_connections()
        if (now := time.monotonic()) > self._peeking_until:
            self._stop_peeking()
            self._peeking_until = now + _PEEK_CONNECTION_LASTS
        try:
            if self.engine.dialect.name == "sqlite":
                with closing(self.engine.raw_connection()) as connection:
                    return one_row(connection, query)
            with self._peek_lock:
                self._peeking = self._peeking or self._connect_for_peeking()
                return one_row(self._peeking, query)
        except self.engine.dialect.loaded_dbapi.Error as error:
            self._stop_peeking()
            raise OSError(type(error).__name__) from None

    def close(self) -> None:
        self._forget_parents_connections()
        self._stop_peeking()

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        """After a failover, a connection to a standby passes every ping, and a pool would keep it for ever."""
        self._forget_parents_connections()
        with self.engine.connect() as connection:
            try:
                yield connection
            except exc.DBAPIError as error:
                if sqlstate_of(error) == READ_ONLY:
                    connection.invalidate()
                    self._leave_standby()
                raise

    def _leave_standby(self) -> None:
        self._peeking_until = 0

    def _connect_for_peeking(self) -> Any:
        pooled = self.engine.raw_connection()
        pooled.detach()
        connection: Any = pooled.dbapi_connection
        connection.rollback()
        connection.autocommit = True
        return connection

    def _stop_peeking(self) -> None:
        with self._peek_lock, suppress(self.engine.dialect.loaded_dbapi.Error):
            connection, self._peeking = self._peeking, None
            if connection is not None:
                connection.close()

    def _forget_parents_connections(self) -> None:
        if self._pid != os.getpid():
            self.engine.dispose(close=False)
            self._pid, self._peeking, self._peek_lock = os.getpid(), None, threading.Lock()


def one_row(connection: Any, query: str) -> Sequence[Any]:
    """Run a query on a driver's own connection, and leave no read open."""
    with closing(connection.cursor()) as cursor:
        cursor.execute(query)
        row: Sequence[Any] = cursor.fetchall()[0]
        return row
