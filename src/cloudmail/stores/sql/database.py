"""Connections to the outbox's database, with its schema in place and its errors made safe to show."""

import logging
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, Engine, exc, func, insert, inspect, make_url, select
from sqlalchemy.schema import CreateSchema

from cloudmail.errors import ConfigurationError, MigrationError, PermissionDeniedError, StoreError
from cloudmail.scrub import printable, scrub
from cloudmail.stores.base import Description
from cloudmail.stores.sql import catalog, migrations, schema
from cloudmail.stores.sql.connector import READ_ONLY, Connector, PooledEngine, sqlstate_of
from cloudmail.stores.sql.sqlite import SqliteFile

logger = logging.getLogger("cloudmail")

_OLDEST_SQLITE = (3, 35)  # For RETURNING.
SETUP_LOCK = 0x636C6F75646D6C  # Any number will do, so long as every process uses the same.

# Senders queue up behind a migration that waits for its lock, so it waits briefly and tries again.
_MIGRATION_LOCK_TIMEOUT = "500ms"
_MIGRATION_TRIES = 10
_BETWEEN_MIGRATION_TRIES = 1

_INSUFFICIENT_PRIVILEGE, _LOCK_NOT_AVAILABLE = "42501", "55P03"


class _LockTimeoutError(StoreError):
    """PostgreSQL gave up waiting for a lock."""


_ERRORS_BY_SQLSTATE = {_INSUFFICIENT_PRIVILEGE: PermissionDeniedError, _LOCK_NOT_AVAILABLE: _LockTimeoutError}


class Database:
    """The outbox's database. A new outbox is created on first use, and only `migrate` changes an old one."""

    def __init__(self, target: str | Engine) -> None:
        self._connector = _connector(target)
        self._is_ready = False
        self.engine = self._connector.engine
        url = self.engine.url
        self.dialect = self.engine.dialect.name
        self.schema = self._connector.schema
        self.name = url.set(drivername=self.dialect, query={}).render_as_string(hide_password=True)
        self._secrets = [url.password, *url.normalized_query.get("password", ())]

    @contextmanager
    def begin(self, *, patient: bool = False) -> Iterator[Connection]:
        if not self._is_ready:
            self.create_if_missing()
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
        if isinstance(self._connector, SqliteFile) and not self._connector.path.exists():
            raise ConfigurationError(
                f"there is no such store: {self._connector.path} does not exist. Check --store or CLOUDMAIL_STORE"
            )

    def describe(self) -> Description:
        self.require_supported()
        if self.dialect == "sqlite":
            return Description(self.name)
        with self.safe_errors(), self._connector.begin(patient=False) as connection:
            place = printable(f"{self.name}, schema {catalog.outbox_schema(connection)}")
            return Description(place, catalog.warning_of_other_outboxes(connection))

    def create_if_missing(self) -> None:
        self.require_supported()
        with self.safe_errors(), self._connector.begin(patient=False) as connection:
            if not catalog.has_outbox(connection):
                _create_schema(connection)
        self._is_ready = True

    def migrate(self) -> None:
        """Apply the missing migrations in one transaction."""
        for tries_left in reversed(range(_MIGRATION_TRIES)):
            try:
                with self.begin() as connection:
                    _migrate(connection)
                with self.autocommit() as connection:
                    migrations.build_indexes(connection)
                return
            except StoreError as error:
                is_busy = isinstance(error, _LockTimeoutError)
                if not (is_busy and tries_left):
                    fix = "when no long transaction has the outbox open" if is_busy else "as the tables' owner"
                    raise MigrationError(f"{error}. It is not upgraded: run `cloudmail setup` {fix}") from None
                time.sleep(_BETWEEN_MIGRATION_TRIES)

    def close(self) -> None:
        self._connector.close()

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


def _create_schema(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        encoding = connection.scalar(select(func.getdatabaseencoding()))
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise ConfigurationError(f"the database is in {encoding}, which cannot hold every subject: use one in UTF8")
    _lock_for_setup(connection)
    named = connection.schema_for_object(schema.outbox)
    if named and not inspect(connection).has_schema(named):
        connection.execute(CreateSchema(named))
    if not inspect(connection).has_table(schema.outbox.name, named):
        if warning := catalog.warning_of_other_outboxes(connection):
            logger.warning("creating an outbox: %s", warning)
        schema.metadata.create_all(connection)
        if connection.scalar(select(schema.schema_version.c.version)) is None:
            connection.execute(insert(schema.schema_version).values(version=schema.VERSION))
        migrations.mark_all_applied(connection)


def _migrate(connection: Connection) -> None:
    is_postgres = connection.dialect.name == "postgresql"
    if is_postgres:
        connection.execute(select(func.set_config("lock_timeout", _MIGRATION_LOCK_TIMEOUT, True)))
    if is_postgres or migrations.last_applied(connection) < migrations.LATEST:
        _lock_for_setup(connection)
    if migrations.last_applied(connection) < migrations.LATEST:
        migrations.apply_missing(connection)
    if is_postgres:
        migrations.copy_grants(connection)


def _lock_for_setup(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(SETUP_LOCK)))
    elif not getattr(connection.connection.dbapi_connection, "in_transaction", False):
        connection.exec_driver_sql("BEGIN IMMEDIATE")


def _connector(target: str | Engine) -> Connector:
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
        return SqliteFile(url)
    try:
        from cloudmail.stores.sql.postgres import PostgresServer
    except ImportError:
        raise ConfigurationError(
            "a PostgreSQL store needs psycopg: install cloudmail with its postgres extra"
        ) from None
    return PostgresServer(url)
