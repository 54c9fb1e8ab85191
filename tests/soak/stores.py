"""Each store as a run sees it: how it goes away, and how large it is.

Its `window` is how far the senders may be ahead of the receiver, and its `lease` the workers' visibility timeout.
"""

import sqlite3
from contextlib import closing, contextmanager, suppress

import psycopg

from tests.chaos.trial import PATIENCE
from tests.support.azurite import Azurite
from tests.support.postgres import Postgres


class _OnServer:
    @contextmanager
    def away(self):
        self._server.stop()
        try:
            yield
        finally:
            self._server.start()


class PostgresStore(_OnServer):
    """Autovacuum is sped up, as the retention is. At its usual minute, dead rows would outweigh the live ones."""

    window, lease, is_emulated = 1000, 10, False

    def __init__(self, stack, _):
        self._server = stack.enter_context(Postgres(durable=True, vacuum_every=10))
        self.url = self._server.url()

    def size(self):
        """Of the tables and their indexes, with what has yet to be vacuumed. None while it is away."""
        query = "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r' AND relname ~ '^cloudmail'"
        with suppress(psycopg.OperationalError), psycopg.connect(self.url, connect_timeout=5) as connection:
            return int(connection.execute(query).fetchone()[0])


class SqliteStore:
    window, lease, is_emulated = 1000, 10, False

    def __init__(self, _, folder):
        self._file = folder / "outbox.db"
        self.url = f"sqlite:///{self._file}"

    @contextmanager
    def away(self):
        """It has no server to restart, so a rival holds its lock."""
        with closing(sqlite3.connect(self._file, timeout=PATIENCE)) as rival:
            rival.execute("BEGIN IMMEDIATE")
            yield

    def size(self):
        with suppress(FileNotFoundError):
            return sum(file.stat().st_size for file in self._file.parent.glob("outbox.db*"))


class AzureStore(_OnServer):
    """Azure's records stay for eight days, and Azurite slows as they pile up, and with the depth of its queues."""

    window, lease, is_emulated = 300, 30, True

    def __init__(self, stack, _):
        self._server = stack.enter_context(Azurite())
        self.url = self._server.connection_string

    def size(self):
        return None


STORES = {"postgres": PostgresStore, "sqlite": SqliteStore, "azure": AzureStore}
