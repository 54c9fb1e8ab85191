"""Finding which of Django's databases holds the store."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from django import db
from django.core import mail as django_mail
from sqlalchemy import URL, exc, make_url

from cloudmail.errors import ConfigurationError, StoreError
from cloudmail.stores.sql import schema
from cloudmail.stores.sql.database import Database
from cloudmail.stores.sql.in_django import DjangoOutbox, require_supported
from cloudmail.stores.sql.urls import identity_of, parse_postgres_url

# Unlike a host's name, this is the same through a pooler or a socket, and differs on a standby or a restored copy.
_SERVER = "SELECT current_database(), extract(epoch FROM pg_postmaster_start_time())::text"
_OUTBOX_SCHEMA = (
    "SELECT nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace"
    f" WHERE pg_class.oid = to_regclass('{{}}{schema.outbox.name}')"
)


def named_outbox(alias: str, store: str | None, queue: str) -> DjangoOutbox:
    """Give the outbox under `alias`. Raises if `store` is another database, where no worker would find the mail."""
    require_supported(alias)
    connection, schema_name = db.connections[alias], None
    is_under_test = _is_under_test(connection)
    if store is not None:
        url, schema_name = _parsed(store)
        if identity_of(url) != identity_of(_url_of(connection)) and not is_under_test:
            raise ConfigurationError(
                f"database {alias!r} is {_url_of(connection)}, and store (CLOUDMAIL_STORE) is another, whose workers "
                "would never find the mail: make both the same, or leave the store unset in the app"
            )
    schema_name = schema_name if connection.vendor == "postgresql" else None
    return DjangoOutbox(alias, schema_name, queue, is_under_test=is_under_test)


def found_outbox(store: str, queue: str, transactions: Sequence[Any], *, for_report: bool) -> DjangoOutbox | None:
    """Give the store as one of Django's databases, if the mail should be written that way.

    `transactions` are the connections that are in one. A mail joins it only if there is no other to wait for.
    """
    url, schema_name = _parsed(store)
    if alias := _test_database_for(url):
        return DjangoOutbox(alias, schema_name, queue, is_under_test=True)
    if for_report:  # It joins nothing, but must not wait here for a lock that the transaction holds.
        holders = [each for each in transactions if _is_same_file(url, each)]
        return DjangoOutbox(holders[0].alias, None, queue) if holders else None
    if any(each.get_rollback() for each in transactions):
        return None
    with suppress(db.Error, StoreError):  # What is wrong with the store shows when the mail is queued.
        if len(transactions) > 1:
            transactions = [each for each in transactions if not _is_replica(each)]
        if len(transactions) == 1:
            (connection,) = transactions
            if _is_same_file(url, connection):
                return DjangoOutbox(connection.alias, None, queue)
            if _may_be_same_database(url, connection) and (found := _postgres_store(store).schema_through(connection)):
                return DjangoOutbox(connection.alias, found, queue)
    return None


class _PostgresStore:
    """Where the store's own login finds the outbox. Django's role may have another search path."""

    def __init__(self, store: str) -> None:
        self._database = Database(store)
        self._place: tuple[tuple[Any, ...], str | None] = ((), None)

    def schema_through(self, connection: Any) -> str | None:
        """Return the outbox's schema, or None if Django's connection leads to another database."""
        theirs = _row(connection, _SERVER)
        if theirs != self._place[0]:  # The server may have restarted.
            self._place = self._look()
            if theirs == self._place[0]:
                self._database.close()
        server, schema_name = self._place
        return schema_name if theirs == server else None

    def _look(self) -> tuple[tuple[Any, ...], str | None]:
        query = _OUTBOX_SCHEMA.format(f'"{self._database.schema}".' if self._database.schema else "")
        with self._database.autocommit() as connection:  # This neither creates nor migrates.
            server = tuple(connection.exec_driver_sql(_SERVER).one())
            schema_name = connection.exec_driver_sql(query).scalar()
        if schema_name is None:
            with self._database.begin() as connection:
                schema_name = connection.exec_driver_sql(query).scalar()
        return server, schema_name


_postgres_store = lru_cache(maxsize=32)(_PostgresStore)


def _parsed(store: str) -> tuple[URL, str | None]:
    """Return the store's URL, and its `?schema=`."""
    url = URL.create("unknown")
    with suppress(exc.ArgumentError, ValueError):
        url = make_url(store.strip())
    if not url.drivername.startswith("postgres"):
        return url, None
    given = parse_postgres_url(url)
    return given.url, given.schema


def _url_of(connection: Any) -> URL:
    its = connection.settings_dict
    return URL.create(
        connection.vendor, its["USER"] or None, None, its["HOST"] or None, its["PORT"] or None, str(its["NAME"])
    )


def _is_same_file(url: URL, connection: Any) -> bool:
    return bool(connection.vendor == "sqlite") and identity_of(url) == identity_of(_url_of(connection))


def _may_be_same_database(url: URL, connection: Any) -> bool:
    """Spare the servers a question, if the names differ. With a service file, Django's settings have no name."""
    is_postgres = connection.vendor == url.get_backend_name() == "postgresql"
    return is_postgres and connection.settings_dict["NAME"] in (
        "",
        url.database or url.query.get("dbname", url.username),
    )


def _is_replica(connection: Any) -> bool:
    if connection.settings_dict["TEST"]["MIRROR"]:
        return True
    return bool(connection.vendor == "postgresql") and _row(connection, "SHOW transaction_read_only") == ("on",)


def _test_database_for(url: URL) -> str | None:
    """Return the alias whose database the test runner has made in place of this PostgreSQL one."""
    if hasattr(django_mail, "outbox") and url.get_backend_name() == "postgresql":
        for connection in db.connections.all():
            name, is_mirror = str(connection.settings_dict["NAME"]), connection.settings_dict["TEST"]["MIRROR"]
            is_its_name = re.fullmatch(rf"test_{re.escape(url.database or '')}(_(gw)?\d+)?", name)
            if is_its_name and connection.vendor == "postgresql" and not is_mirror:
                return connection.alias
    return None


def _is_under_test(connection: Any) -> bool:
    """Django's test runner makes the mail outbox, and puts a database of its own under the alias."""
    name, given = str(connection.settings_dict["NAME"]), connection.settings_dict["TEST"]["NAME"]
    is_in_memory = connection.vendor == "sqlite" and connection.is_in_memory_db()
    is_for_tests = is_in_memory or name.startswith(str(Path(given).with_suffix("")) if given else "test_")
    return bool(is_for_tests) and hasattr(django_mail, "outbox")


def _row(connection: Any, query: str) -> tuple[Any, ...]:
    with connection.cursor() as wrapper, connection.wrap_database_errors:
        wrapper.cursor.execute(query)
        return tuple(wrapper.cursor.fetchone())
