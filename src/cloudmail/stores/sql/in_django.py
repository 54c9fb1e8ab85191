"""The outbox in one of Django's databases, written through Django's own connection and so in its transaction."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from django import db
from django.core import mail as django_mail
from django.db.backends.base.base import BaseDatabaseWrapper
from sqlalchemy import URL, ClauseElement, Insert, delete, exc, false, func, insert, make_url, select, text
from sqlalchemy.dialects import sqlite
from sqlalchemy.dialects.postgresql import psycopg2
from sqlalchemy.schema import CreateIndex, CreateSchema, CreateTable

from cloudmail.errors import ConfigurationError, StoreError
from cloudmail.payload.frames import StoredMail
from cloudmail.scrub import scrub
from cloudmail.stores.sql import catalog, schema
from cloudmail.stores.sql.identity import identity_of
from cloudmail.stores.sql.inserting import insert_mails
from cloudmail.stores.sql.migrations import MIGRATIONS, SETUP_LOCK
from cloudmail.stores.sql.postgres_url import parse_postgres_url
from cloudmail.stores.sql.statements import statements_for

# They only write SQL, in the parameter style that Django's cursors take with any driver.
_DIALECTS = {"postgresql": psycopg2.dialect(), "sqlite": sqlite.dialect(paramstyle="pyformat")}  # type: ignore[no-untyped-call]
_IS_CREATED = text(
    "SELECT 1 FROM pg_tables WHERE schemaname = coalesce(CAST(:schema AS text), current_schema()) AND tablename = :name"
)
_ABOUT_THE_DATABASE = (db.OperationalError, db.InterfaceError, db.ProgrammingError)


class DjangoOutbox:
    """`store` is the URL that workers and operators use, if it is set. It must then name the same database."""

    def __init__(self, alias: str, store: str | None, queue: str) -> None:
        if alias not in db.connections:
            raise ConfigurationError(f"database (CLOUDMAIL_DATABASE) must be an alias in DATABASES, not {alias!r}")
        connection = db.connections[alias]
        if connection.vendor not in _DIALECTS:
            raise ConfigurationError(f"database {alias!r} must be SQLite or PostgreSQL, not {connection.display_name}")
        self._alias = alias
        self._queue = queue
        self._schema = None if store is None else _checked_schema(store, connection)

    def put(self, mail: StoredMail) -> None:
        """Store the mail. Missing tables are created in the same transaction, as a test's new database needs."""
        try:
            with self._savepoint() as cursor:
                if not cursor.has_outbox():
                    cursor.create_outbox()
                catalog.require_known(cursor.scalar(catalog.SCHEMA_VERSION))
                insert_mails(cursor, statements_for(cursor.vendor), self._queue, [mail])
        except db.Error as error:
            is_safe = isinstance(error, _ABOUT_THE_DATABASE)  # The others may quote the mail.
            reason = scrub(str(error).partition("\n")[0]) if is_safe else type(error).__name__
            if getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
                reason += '. It waits for the lock only with "OPTIONS": {"transaction_mode": "IMMEDIATE"}'
            raise StoreError(f"Django's database {self._alias!r} did not store the mail: {reason}") from None

    @contextmanager
    def _savepoint(self) -> Iterator["_Cursor"]:
        """A fault leaves the caller's transaction usable. The inner cursor keeps the mail out of Django's query log."""
        connection = db.connections[self._alias]
        with db.transaction.atomic(self._alias), connection.cursor() as wrapper, connection.wrap_database_errors:
            yield _Cursor(wrapper.cursor, connection.vendor, self._schema)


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
        if self.vendor == "postgresql":
            self.scalar(select(func.pg_advisory_xact_lock(SETUP_LOCK)))
            # Unlike a lookup by name, a query of the catalog sees what the lock's last holder has just created.
            if self.first(_IS_CREATED, {"schema": self._schema, "name": schema.outbox.name}):
                return
            if self._schema and self.scalar(select(func.to_regnamespace(f'"{self._schema}"').is_(None))):
                self._define(CreateSchema(self._schema))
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


def _checked_schema(store: str, connection: BaseDatabaseWrapper) -> str | None:
    """Return the store's `?schema=`. Raises if it is another database, where no worker would find the mail."""
    url, named = URL.create("unknown"), None
    with suppress(exc.ArgumentError, ValueError):
        url = make_url(store.strip())
    if url.drivername.startswith("postgres"):
        given = parse_postgres_url(url)
        url, named = given.url, given.schema
    its = connection.settings_dict
    theirs = URL.create(
        connection.vendor, its["USER"] or None, None, its["HOST"] or None, its["PORT"] or None, str(its["NAME"])
    )
    if identity_of(url) != identity_of(theirs) and not _is_under_test(connection):
        raise ConfigurationError(
            f"database {connection.alias!r} is {theirs}, and store (CLOUDMAIL_STORE) is another, whose workers would "
            "never find the mail: make both the same, or leave the store unset in the app"
        )
    return named if connection.vendor == "postgresql" else None


def _is_under_test(connection: Any) -> bool:
    """Django's test runner makes the mail outbox, and puts a database of its own under the alias."""
    name, given = str(connection.settings_dict["NAME"]), connection.settings_dict["TEST"]["NAME"]
    is_in_memory = connection.vendor == "sqlite" and connection.is_in_memory_db()
    is_for_tests = is_in_memory or name.startswith(str(Path(given).with_suffix("")) if given else "test_")
    return bool(is_for_tests) and hasattr(django_mail, "outbox")
