"""A PostgreSQL server that cloudmail connects to itself."""

import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from sqlalchemy import URL, Connection, create_engine, event

from cloudmail.stores.sql.connector import PooledEngine

# A ping and a new connection may each wait this long, and `send()` must answer within ten seconds.
_PATIENCE = 4
_PATIENCE_FOR_REPORTS = 300


class _ImpatientConnection(psycopg.Connection[Any]):
    """Gives up on a silent server. libpq alone waits for as long as the socket stays open, which may be for ever."""

    patience: float = _PATIENCE

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return super().wait(self._watch(gen), *args, **kwargs)

    def _watch(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        try:
            wanted = next(exchange)
            heard_at = time.monotonic()
            while True:
                ready = yield wanted
                if not ready and time.monotonic() - heard_at > self.patience:
                    self.close()
                    raise psycopg.OperationalError(f"the server did not answer for {self.patience:g} seconds")
                wanted = exchange.send(ready)
                heard_at = time.monotonic() if ready else heard_at
        except StopIteration as done:
            return done.value


class PostgresServer(PooledEngine):
    def __init__(self, url: URL) -> None:
        given = {"sslmode" if name == "ssl" else name: value for name, value in url.query.items()}  # asyncpg's name.
        query = {"connect_timeout": str(_PATIENCE), **given, "client_encoding": "utf8"}
        url = url.set(drivername="postgresql+psycopg", query=query)
        super().__init__(create_engine(url, pool_pre_ping=True, max_overflow=-1, hide_parameters=True))
        event.listen(self.engine, "do_connect", _connect)

    @contextmanager
    def begin(self, *, patient: bool) -> Iterator[Connection]:
        self._forget_parents_connections()
        with self.engine.connect() as connection:
            driver: Any = connection.connection.dbapi_connection
            driver.patience = _PATIENCE_FOR_REPORTS if patient else 2 * _PATIENCE
            try:
                with connection.begin():
                    yield connection
            finally:
                driver.patience = _PATIENCE

    def close(self) -> None:
        super().close()
        self.engine.dispose()


def _connect(dialect: object, record: object, args: Any, parameters: Any) -> _ImpatientConnection:
    # A prepared statement breaks behind a transaction pooler, and may settle on a plan made for an empty table.
    return _ImpatientConnection.connect(*args, prepare_threshold=None, **parameters)
