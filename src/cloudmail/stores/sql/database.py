"""Connections to the outbox's database, with its schema in place and its errors made safe to show."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, Engine, exc, make_url

from cloudmail.errors import ConfigurationError, LockTimeoutError, MigrationError, PermissionDeniedError, StoreError
from cloudmail.scrub import printable, scrub
from cloudmail.stores.base import Description
from cloudmail.stores.sql import catalog, migrations
from cloudmail.stores.sql.connector import READ_ONLY, Connector, PooledEngine, sqlstate_of
from cloudmail.stores.sql.sqlite import SqliteFile
from cloudmail.stores.tuning import Tuning

_OLDEST_SQLITE = (3, 35)  # For RETURNING.

# How long a migration tries for its lock. `send()` must answer within ten seconds.
_PATIENCE, _PATIENCE_OF_SETUP = 4, 15
_BETWEEN_TRIES = 1

_ERRORS_BY_SQLSTATE = {"42501": PermissionDeniedError, "55P03": LockTimeoutError, "40P01": LockTimeoutError}


class Database:
    """The outbox's database. First use creates a missing outbox and migrates an old one, unless it is `read_only`."""

    def __init__(self, target: str | Engine, tuning: Tuning | None = None, *, read_only: bool = False) -> None:
        self.tuning = tuning or Tuning()
        self._connector = _connector(target, self.tuning)
        self._file = self._connector if isinstance(self._connector, SqliteFile) else None
        self._is_read_only = read_only
        self._is_ready = False
        self._has_had_outbox = False
        self._next_try_at = 0.0
        """When any thread may next ask for a migration's lock. Until then, senders get through."""
        self.engine = self._connector.engine
        url = self.engine.url
        self.dialect = self.engine.dialect.name
        self.schema = self._connector.schema
        self.name = url.set(drivername=self.dialect, query={}).render_as_string(hide_password=True)
        self._secrets = [url.password, *url.normalized_query.get("password", ())]
        if self._file and read_only:
            self._file.must_exist = True

    @contextmanager
    def begin(self, *, patient: bool = False) -> Iterator[Connection]:
        if not self._is_ready:
            self.prepare()
        try:
            with self.safe_errors(), self._connector.begin(patient=patient) as connection:
                yield connection
        except StoreError:
            self._is_ready = False  # The database that comes back may be a new, empty one, or an old backup.
            raise

    @contextmanager
    def autocommit(self) -> Iterator[Connection]:
        with self.safe_errors(), self._connector.autocommit() as connection:
            yield connection

    def peek(self, query: str) -> Sequence[Any]:
        """Return the one row of a query that is run many times a second."""
        with self.safe_errors():
            return self._connector.peek(query)

    def require_supported(self) -> None:
        if (
            self.dialect == "sqlite"
            and (version := self.engine.dialect.loaded_dbapi.sqlite_version_info) < _OLDEST_SQLITE
        ):
            raise ConfigurationError(
                f"this Python has SQLite {'.'.join(map(str, version))}, and the store needs 3.35 or later: "
                "use a Python with a newer SQLite, or another store"
            )

    def require_existing(self) -> None:
        if self._file is None:
            return
        if not self._file.path.exists():
            raise ConfigurationError(
                f"there is no such store: {self._file.path} does not exist. Check --store or CLOUDMAIL_STORE"
            )
        self._file.must_exist |= self._file.exists()

    def describe(self) -> Description:
        self.require_supported()
        if self.dialect == "sqlite":
            return Description(self.name)
        with self.safe_errors(), self._connector.begin(patient=False) as connection:
            place = printable(f"{self.name}, schema {catalog.outbox_schema(connection)}")
            return Description(place, catalog.warning_of_other_outboxes(connection))

    def prepare(self, *, may_migrate: bool = True) -> None:
        """Make sure that the outbox is there and has this release's schema."""
        self.require_supported()
        with self.safe_errors(), self._connector.begin(patient=False) as connection:
            exists = catalog.has_outbox(connection)
            is_current = exists and migrations.is_current(connection)
        if not exists and self._file and self._has_had_outbox:
            raise StoreError(f"the store {self.name} has lost its outbox: put its file back, or run `cloudmail setup`")
        if not exists and self._is_read_only:
            raise MigrationError(f"{self.name} has no outbox: check the store's URL, or run `cloudmail setup`")
        if exists and not is_current and (self._is_read_only or not may_migrate):
            raise MigrationError(f"{self.name} is from an earlier release: run `cloudmail setup`")
        if not is_current:
            self._bring_up_to_date(_PATIENCE)
        self._is_ready = self._has_had_outbox = True

    def setup(self) -> None:
        """Create or migrate the outbox, even in place of one that has gone, and put its grants and guard right."""
        self.require_supported()
        if self._file:
            self.close()
        self._bring_up_to_date(_PATIENCE_OF_SETUP)
        self._is_ready = self._has_had_outbox = True

    def close(self) -> None:
        """Let go of connections. The next call starts afresh, as a new program would."""
        self._connector.close()
        if self._file:
            self._file.must_exist = self._is_read_only
            self._is_ready = self._has_had_outbox = False

    @contextmanager
    def safe_errors(self) -> Iterator[None]:
        """SQLAlchemy's errors quote the statement's values, as do some of the driver's. Those are not passed on."""
        try:
            yield
        except (exc.SQLAlchemyError, sqlite3.Error, OSError) as error:
            cause = getattr(error, "orig", None) or error
            reason = type(cause).__name__
            about_the_database = exc.OperationalError | exc.InterfaceError | exc.ProgrammingError | OSError
            if isinstance(error, about_the_database) or isinstance(cause, sqlite3.Error):
                reason = scrub(str(cause).partition("\n")[0], self._secrets)
            if (sqlstate := sqlstate_of(error)) == READ_ONLY:
                reason = "the server is read-only, as a standby is. The next try makes a new connection"
            raise _ERRORS_BY_SQLSTATE.get(sqlstate, StoreError)(f"the store {self.name} failed: {reason}") from None

    def _bring_up_to_date(self, patience: float) -> None:
        give_up_at = time.monotonic() + patience
        while True:
            time.sleep(max(self._next_try_at - time.monotonic(), 0))
            try:
                with self.safe_errors(), self._connector.begin(patient=False) as connection:
                    migrations.bring_up_to_date(connection)
                return
            except PermissionDeniedError as error:
                raise MigrationError(
                    f"{error}. This role may not create or upgrade tables: run `cloudmail setup` as their owner"
                ) from None
            except LockTimeoutError as error:
                self._next_try_at = time.monotonic() + _BETWEEN_TRIES
                if self._next_try_at > give_up_at:
                    raise StoreError(
                        f"{error}. It cannot be upgraded while a long transaction has the outbox open: "
                        "end that, and try again or run `cloudmail setup`"
                    ) from None


def _connector(target: str | Engine, tuning: Tuning) -> Connector:
    if getattr(getattr(target, "dialect", None), "is_async", False):
        raise ConfigurationError("store is an engine with an async driver: give its URL instead")
    if isinstance(target, Engine):
        if target.dialect.name not in ("sqlite", "postgresql"):
            raise ConfigurationError(f"store must be SQLite or PostgreSQL, not {target.dialect.name}")
        return PooledEngine(target)
    if not isinstance(target, str):
        raise ConfigurationError(f"store must be a URL or a synchronous SQLAlchemy Engine, not {type(target).__name__}")
    try:
        url = make_url(target)
    except (exc.ArgumentError, ValueError):
        url = None
    if url is None or "@" in f"{url.host}{url.database if url.host else ''}":
        raise ConfigurationError("store is not a valid database URL: check its port, and %-escape its password")
    if url.get_backend_name() == "sqlite":
        return SqliteFile(url, tuning)
    try:
        from cloudmail.stores.sql.postgres import PostgresServer
    except ImportError:
        raise ConfigurationError(
            "a PostgreSQL store needs psycopg: install cloudmail with its postgres extra"
        ) from None
    return PostgresServer(url, tuning.postgres_wait)
