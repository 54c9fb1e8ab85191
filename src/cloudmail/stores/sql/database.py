"""Connections to the outbox's database, with its schema in place and its errors made safe to show."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, Engine, exc, func, insert, inspect, make_url, select

from cloudmail.errors import ConfigurationError, StoreError
from cloudmail.scrub import scrub
from cloudmail.stores.sql import schema
from cloudmail.stores.sql.connector import Connector, PooledEngine
from cloudmail.stores.sql.sqlite import SqliteFile

_SETUP_LOCK = 0x636C6F75646D6C  # Any number will do, so long as every process uses the same.


class Database:
    def __init__(self, target: str | Engine) -> None:
        self._connector = _connector(target)
        self._is_ready = False
        self.engine = self._connector.engine
        url = self.engine.url
        self.dialect = self.engine.dialect.name
        self.name = url.set(drivername=self.dialect, query={}).render_as_string(hide_password=True)
        self._secrets = [url.password, *url.normalized_query.get("password", ())]

    @contextmanager
    def begin(self, *, patient: bool = False) -> Iterator[Connection]:
        if not self._is_ready:
            self.setup()
        try:
            with self.safe_errors(), self._connector.begin(patient=patient) as connection:
                yield connection
        except StoreError:
            self._is_ready = False  # The database that comes back may be a new, empty one.
            raise

    def setup(self) -> None:
        with self.safe_errors(), self._connector.begin(patient=False) as connection:
            if not has_schema(connection):
                _create_schema(connection)
        self._is_ready = True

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
            raise StoreError(f"the store {self.name} failed: {reason}") from None


def has_schema(connection: Connection) -> bool:
    """Ask in a way that cannot fail, since a failed statement would spoil a caller's transaction."""
    if connection.dialect.name == "postgresql":
        exists = connection.scalar(select(func.to_regclass(schema.outbox.name).is_not(None)))
    else:
        exists = connection.exec_driver_sql("SELECT 1 FROM sqlite_master WHERE name = ?", (schema.outbox.name,)).first()
    if not exists:
        return False
    version = connection.scalar(select(func.max(schema.schema_version.c.version)))
    if version is not None and version > schema.VERSION:
        raise ConfigurationError(f"the outbox has schema version {version}, from a later release: upgrade cloudmail")
    return True


def _create_schema(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        if (encoding := connection.scalar(select(func.getdatabaseencoding()))) not in ("UTF8", "SQL_ASCII"):
            raise ConfigurationError(f"the database is in {encoding}, which cannot hold every subject: use one in UTF8")
        connection.execute(select(func.pg_advisory_xact_lock(_SETUP_LOCK)))
    elif not getattr(connection.connection.dbapi_connection, "in_transaction", False):
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    if not inspect(connection).has_table(schema.outbox.name):
        schema.metadata.create_all(connection)
        if connection.scalar(select(schema.schema_version.c.version)) is None:
            connection.execute(insert(schema.schema_version).values(version=schema.VERSION))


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
