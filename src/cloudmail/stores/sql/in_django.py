"""The outbox in one of Django's databases, written through Django's own connection and so in its transaction."""

import logging
import re
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

from django import db
from sqlalchemy import (
    ClauseElement,
    Engine,
    Insert,
    NullPool,
    create_engine,
    delete,
    event,
    false,
    func,
    insert,
    select,
)
from sqlalchemy.dialects import sqlite
from sqlalchemy.dialects.postgresql import psycopg2
from sqlalchemy.schema import CreateIndex, CreateTable

from cloudmail.errors import CloudMailError, ConfigurationError, MigrationError, StoreError
from cloudmail.payload.frames import StoredMail
from cloudmail.scrub import scrub
from cloudmail.stores.base import Store
from cloudmail.stores.sql import catalog, schema
from cloudmail.stores.sql.inserting import insert_mails
from cloudmail.stores.sql.migrations import MIGRATIONS
from cloudmail.stores.sql.statements import statements_for
from cloudmail.stores.tuning import Tuning
from cloudmail.stores.urls import open_store

logger = logging.getLogger("cloudmail")

# They only write SQL, in the parameter style that Django's cursors take with any driver.
_DIALECTS = {"postgresql": psycopg2.dialect(), "sqlite": sqlite.dialect(paramstyle="pyformat")}  # type: ignore[no-untyped-call]
_ABOUT_THE_DATABASE = (db.OperationalError, db.InterfaceError, db.ProgrammingError)
_UNDEFINED_TABLE, _UNDEFINED_COLUMN = "42P01", "42703"
_UNDEFINED_IN_SQLITE = re.compile(r"no such (table|column)|table \w+ has no column")


class DjangoOutbox:
    """One queue in the database under `alias`. Under Django's test runner, nothing escapes a test's rollback."""

    def __init__(self, alias: str, schema_name: str | None, queue: str, *, is_under_test: bool = False) -> None:
        self.is_under_test = is_under_test
        self._alias = alias
        self._schema = schema_name
        self._queue = queue

    def put(self, mail: StoredMail) -> None:
        """Store the mail in Django's transaction, if there is one. An older outbox is migrated only if there is not."""
        try:
            self._insert(mail)
        except MigrationError:
            connection = db.connections[self._alias]
            if connection.in_atomic_block or not connection.get_autocommit():
                raise
            self._put_apart(connection, mail)

    def put_report(self, mail: StoredMail) -> None:
        """Store the mail whatever becomes of Django's transaction or connection."""
        connection = db.connections[self._alias]
        if self.is_under_test or _is_in_memory(connection):
            self.put(mail)
        elif connection.vendor == "sqlite" and connection.in_atomic_block:
            threading.Thread(target=self._put_once_unlocked, args=(connection, mail), daemon=False).start()
        else:
            with ThreadPoolExecutor(1) as thread:  # Django refuses to connect from an event loop.
                thread.submit(self._put_apart, connection, mail).result()

    def _insert(self, mail: StoredMail) -> None:
        try:
            with self._savepoint() as cursor:
                if not cursor.has_outbox():
                    self._create(cursor)
                catalog.require_known(cursor.scalar(catalog.SCHEMA_VERSION))
                insert_mails(cursor, statements_for(cursor.vendor), self._queue, [mail], Tuning.largest_inline)
        except db.Error as error:
            is_safe = isinstance(error, _ABOUT_THE_DATABASE)  # The others may quote the mail.
            reason = scrub(str(error).partition("\n")[0]) if is_safe else type(error).__name__
            cause = error.__cause__
            sqlstate = getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)
            if sqlstate in (_UNDEFINED_TABLE, _UNDEFINED_COLUMN) or _UNDEFINED_IN_SQLITE.match(reason):
                raise MigrationError(
                    f"the outbox in Django's database {self._alias!r} is from an earlier release ({reason}), and is "
                    "never migrated inside your transaction: run `cloudmail setup`"
                ) from None
            if getattr(cause, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
                reason += '. It waits for the lock only with "OPTIONS": {"transaction_mode": "IMMEDIATE"}'
            raise StoreError(f"Django's database {self._alias!r} did not store the mail: {reason}") from None

    def _create(self, cursor: "_Cursor") -> None:
        """Create the outbox. SQLite has one writer, so only there is that done in the transaction."""
        if cursor.vendor == "sqlite":
            cursor.create_outbox()
        else:
            with self._store_apart(db.connections[self._alias]) as store:
                store.waiting.ping()

    def _put_apart(self, connection: Any, mail: StoredMail) -> None:
        with self._store_apart(connection) as store:
            store.waiting.put([mail])

    def _put_once_unlocked(self, connection: Any, mail: StoredMail) -> None:
        """Outwait the transaction, which may hold SQLite's one lock. Django tells nobody of a rollback."""
        while True:
            may_be_locked = connection.in_atomic_block and threading.main_thread().is_alive()
            try:
                return self._put_apart(connection, mail)
            except CloudMailError as error:
                if not (may_be_locked and "locked" in str(error)):
                    logger.warning("an error report was not queued: %s", error)  # An error would be reported in turn.
                    return None

    def _store_apart(self, connection: Any) -> closing[Store]:
        """Open the same outbox as any store, on a connection of its own."""
        if connection.vendor == "sqlite":
            return closing(open_store(f"sqlite:///{connection.settings_dict['NAME']}", self._queue))
        return closing(open_store(_engine_like(connection, self._schema), self._queue))

    @contextmanager
    def _savepoint(self) -> Iterator["_Cursor"]:
        """A fault leaves the caller's transaction usable. The inner cursor keeps the mail out of Django's query log."""
        connection = db.connections[self._alias]
        with db.transaction.atomic(self._alias), connection.cursor() as wrapper, connection.wrap_database_errors:
            yield _Cursor(wrapper.cursor, connection.vendor, self._schema)


def require_supported(alias: str) -> None:
    if alias not in db.connections:
        raise ConfigurationError(f"database (CLOUDMAIL_DATABASE) must be an alias in DATABASES, not {alias!r}")
    if (connection := db.connections[alias]).vendor not in _DIALECTS:
        raise ConfigurationError(f"database {alias!r} must be SQLite or PostgreSQL, not {connection.display_name}")


def _is_in_memory(connection: Any) -> bool:
    return connection.vendor == "sqlite" and bool(connection.is_in_memory_db())


def _engine_like(connection: Any, schema_name: str | None) -> Engine:
    """Make an engine that connects to PostgreSQL just as Django does, with its driver, options and role."""

    def connect() -> Any:
        twin = connection.copy()
        twin.settings_dict["OPTIONS"].pop("pool", None)  # An empty pool may be the very error that is reported.
        twin.connect()
        twin.connection.commit()
        twin.connection.autocommit = False
        return twin.connection

    engine = create_engine(
        f"postgresql+{connection.Database.__name__}:///{connection.settings_dict['NAME']}",
        creator=connect,
        poolclass=NullPool,
        hide_parameters=True,
        use_native_hstore=False,
        execution_options={"schema_translate_map": {None: schema_name}} if schema_name else {},
    )
    # The lock may be the caller's own, and the server cannot see that as a deadlock.
    event.listen(engine, "begin", lambda ours: ours.exec_driver_sql("SET LOCAL lock_timeout = '4s'"))
    return engine


class _Cursor:
    """Runs SQLAlchemy's statements on a driver's cursor."""

    def __init__(self, cursor: Any, vendor: str, schema_name: str | None) -> None:
        self.vendor = vendor
        self._cursor = cursor
        self._schema = schema_name

    def first(self, statement: ClauseElement, values: Mapping[str, Any]) -> Any:
        compiled = self._compile(statement, column_keys=list(values))
        self._cursor.execute(str(compiled), compiled.construct_params(values))
        return next(iter(self._cursor.fetchall()), None) if self._cursor.description else None

    def insert(self, statement: Insert, rows: Sequence[Mapping[str, Any]]) -> int:
        count = 0
        for row in rows:
            self.first(statement, row)
            count += self._cursor.rowcount
        return count

    def scalar(self, statement: ClauseElement) -> Any:
        return self.first(statement, {})[0]

    def has_outbox(self) -> bool:
        if self.vendor == "postgresql":
            name = f'"{self._schema}".{schema.outbox.name}' if self._schema else schema.outbox.name
            return bool(self.scalar(select(func.to_regclass(name).is_not(None))))
        # A write comes first, since SQLite waits for its lock only in a transaction that has read nothing yet.
        try:
            self.first(delete(schema.outbox).where(false()), {})
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
                raise
            return False
        return True

    def create_outbox(self) -> None:
        """Create the outbox in SQLite. A test shows that it is the one that `setup` creates."""
        for table in schema.metadata.sorted_tables:
            self._define(CreateTable(table, if_not_exists=True))
            for index in table.indexes:
                self._define(CreateIndex(index, if_not_exists=True))
        if self.scalar(catalog.SCHEMA_VERSION) is None:
            self.insert(insert(schema.schema_version), [{"version": schema.VERSION}])
            self.insert(insert(schema.migrations), [{"number": each.number, "name": each.name} for each in MIGRATIONS])

    def _define(self, statement: ClauseElement) -> None:
        self._cursor.execute(str(self._compile(statement)))

    def _compile(self, statement: ClauseElement, **options: Any) -> Any:
        if self._schema:
            options |= {"schema_translate_map": {None: self._schema}, "render_schema_translate": True}
        return statement.compile(dialect=_DIALECTS[self.vendor], **options)
