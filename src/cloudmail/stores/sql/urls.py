"""Database URLs as an application has them, for any driver: what psycopg takes, and which lead to one database."""

import re
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL

from cloudmail.errors import ConfigurationError

_THIS_MACHINE = {"127.0.0.1", "::1", "localhost"}

_LIBPQ_NAMES = {"ssl": "sslmode", "timeout": "connect_timeout", "database": "dbname"}
_SSL_MODES = {"true": "require", "1": "require", "false": "disable", "0": "disable"}
# These tune asyncpg, psycopg or SQLAlchemy for the application's own connections, and mean nothing to libpq.
_FOR_OTHER_DRIVERS = {
    *("prepared_statement_cache_size", "statement_cache_size", "max_cached_statement_lifetime", "prepare_threshold"),
    *("max_cacheable_statement_size", "command_timeout", "direct_tls", "async_fallback"),
}


@dataclass(frozen=True)
class PostgresUrl:
    url: URL
    """With libpq's parameters alone."""
    schema: str | None
    uses_entra: bool


def parse_postgres_url(url: URL) -> PostgresUrl:
    query = {_LIBPQ_NAMES.get(name, name): value for name, value in url.query.items() if name not in _FOR_OTHER_DRIVERS}
    schema, auth = query.pop("schema", None), query.pop("auth", None)
    if schema is not None and not (isinstance(schema, str) and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,62}", schema)):
        raise ConfigurationError("the store's ?schema= must be one name of up to 63 letters, digits, _ and -")
    if auth is not None:
        if str(auth).lower() != "entra":
            raise ConfigurationError("the store's ?auth= can only be entra")
        if url.password or "password" in query or not (url.username or "user" in query):
            raise ConfigurationError("the store's ?auth=entra takes the identity's role as the user, and no password")
        if url.host not in _THIS_MACHINE:
            query.setdefault("sslmode", "require")  # The token opens every database that the identity may use.
    if isinstance(mode := query.get("sslmode"), str):
        query["sslmode"] = _SSL_MODES.get(mode.lower(), mode.replace("_", "-"))
    return PostgresUrl(url.set(drivername="postgresql+psycopg", query=query), schema, auth is not None)


def identity_of(url: URL) -> tuple[object, ...]:
    """Give what two URLs of one database have in common, whichever driver and login they use."""
    if url.get_backend_name() == "sqlite":
        return ("sqlite", Path(url.database or ":memory:").resolve())
    host = str(url.host or url.query.get("host", "localhost")).lower()
    port = str(url.port or url.query.get("port", 5432))
    return (url.get_backend_name(), "localhost" if host in _THIS_MACHINE else host, port, url.database or url.username)
