"""Telling whether two URLs lead to one database."""

from pathlib import Path

from sqlalchemy import URL

from cloudmail.stores.sql.urls import THIS_MACHINE


def identity_of(url: URL) -> tuple[object, ...]:
    """Give what two URLs of one database have in common, whichever driver and login they use."""
    if url.get_backend_name() == "sqlite":
        return ("sqlite", Path(url.database or ":memory:").resolve())
    host = str(url.host or url.query.get("host", "localhost")).lower()
    port = str(url.port or url.query.get("port", 5432))
    return (url.get_backend_name(), "localhost" if host in THIS_MACHINE else host, port, url.database or url.username)
