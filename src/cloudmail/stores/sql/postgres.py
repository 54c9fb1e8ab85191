"""A PostgreSQL server that cloudmail connects to itself."""

import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from sqlalchemy import URL, Connection, create_engine, event

from cloudmail.entra import EntraTokens
from cloudmail.errors import ConfigurationError
from cloudmail.stores.sql.connector import PooledEngine
from cloudmail.stores.sql.urls import parse_postgres_url
from cloudmail.stores.tuning import Tuning

_PATIENCE_FOR_REPORTS = 300
_ENTRA_SCOPE = "https://ossrdbms-aad.database.windows.net/.default"


class _ImpatientConnection(psycopg.Connection[Any]):
    """Gives up on a silent server. libpq alone waits for as long as the socket stays open, which may be for ever."""

    patience: float = Tuning.postgres_wait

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
    """A pool of our own, with short time-outs."""

    def __init__(self, url: URL, patience: int) -> None:
        self._patience = patience
        given = parse_postgres_url(url)
        self.schema = given.schema
        self._tokens = EntraTokens(_ENTRA_SCOPE) if given.uses_entra else None
        self._defaults = {"connect_timeout": str(patience)}
        # Naming the schema in each statement, unlike a search path, also holds behind a transaction pooler.
        options = {"schema_translate_map": {None: given.schema}} if given.schema else {}
        super().__init__(
            create_engine(
                given.url, pool_pre_ping=True, max_overflow=-1, hide_parameters=True, execution_options=options
            )
        )
        event.listen(self.engine, "do_connect", self._open)
        event.listen(self.engine, "do_execute", _choose_result_format)

    @contextmanager
    def begin(self, *, patient: bool) -> Iterator[Connection]:
        seconds = _PATIENCE_FOR_REPORTS if patient else 2 * self._patience
        with self._connect() as connection, _patience(connection, seconds), connection.begin():
            yield connection

    @contextmanager
    def autocommit(self) -> Iterator[Connection]:
        with super().autocommit() as connection, _patience(connection, _PATIENCE_FOR_REPORTS):
            yield connection

    def close(self) -> None:
        super().close()
        self.engine.dispose()

    def _leave_standby(self) -> None:
        """Insist on a primary only from now on, so that a standby still serves a program that only reads."""
        super()._leave_standby()
        self._defaults["target_session_attrs"] = "read-write"
        self.engine.dispose()

    def _open(self, dialect: object, record: object, args: Any, given: Any) -> _ImpatientConnection:
        parameters = {**self._defaults, **given, "client_encoding": "utf8"}
        if self._tokens is not None:
            try:
                parameters["password"] = self._tokens()
            except ConfigurationError as error:  # The identity's service may be down for a moment, as a server may.
                raise psycopg.OperationalError(str(error)) from None
        # A prepared statement breaks behind a transaction pooler, and may settle on a plan made for an empty table.
        connection = _ImpatientConnection.connect(*args, prepare_threshold=None, **parameters)
        connection.patience = self._patience
        return connection


def _choose_result_format(cursor: psycopg.Cursor[Any], statement: str, parameters: object, context: Any) -> None:
    """Honour a statement's `binary_results` option. As text, bytes come in hex, which doubles every buffer."""
    if context is not None and context.execution_options.get("binary_results"):
        cursor.format = psycopg.pq.Format.BINARY


@contextmanager
def _patience(connection: Connection, seconds: float) -> Iterator[None]:
    driver: Any = connection.connection.dbapi_connection
    usual, driver.patience = driver.patience, seconds
    try:
        yield
    finally:
        driver.patience = usual
