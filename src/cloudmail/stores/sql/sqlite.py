"""A SQLite file that cloudmail opens itself."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakSet

from sqlalchemy import URL, Connection, NullPool, create_engine

from cloudmail.errors import ConfigurationError
from cloudmail.stores.sql.connector import one_row
from cloudmail.stores.sql.writing import OwnConnection
from cloudmail.stores.tuning import Tuning

_IS_GONE = "its file is missing: put it back, or run `cloudmail setup` for a new, empty store"
_LOG_SHRINKS_TO = 8 * 2**20
"""The `-wal` file would keep the size of its worst moment. This is twice its usual size, so it seldom has to regrow."""


class SqliteFile:
    """One connection, taken in turns. SQLite has one writer anyway, and it waits by sleeping and retrying."""

    schema: str | None = None

    def __init__(self, url: URL, tuning: Tuning) -> None:
        if url.host or url.query or not url.database or url.database == ":memory:":
            raise ConfigurationError(
                "a SQLite store must name a file and no options: sqlite:///relative.db or sqlite:////absolute/path.db"
            )
        self.path = Path(url.database).expanduser().absolute()
        self.must_exist = False
        """Set once the file has been seen. If it then goes, a new one in its place would hide its mail and pauses."""
        self._tuning = tuning
        self._lock = threading.RLock()
        self._connection: Connection | None = None
        self._opened: os.stat_result
        file = URL.create("sqlite", database=str(self.path))
        self.engine = create_engine(file, creator=self._open, poolclass=NullPool, hide_parameters=True)
        with _files_lock:
            _files.add(self)

    def exists(self) -> bool:
        """Tell whether the file is there. An empty one does not count: SQLite would delete the -wal beside it."""
        return self.path.is_file() and self.path.stat().st_size > 0

    @contextmanager
    def begin(self, *, patient: bool) -> Iterator[Connection]:
        with self._turn(patient=patient) as connection, connection.begin():
            yield connection

    def autocommit(self) -> AbstractContextManager[Connection]:
        return self.begin(patient=True)  # sqlite3 opens a transaction only for a statement that changes rows.

    def peek(self, query: str) -> Sequence[Any]:
        with self._turn(patient=False) as connection:
            return one_row(connection.connection.dbapi_connection, query)

    def close(self) -> None:
        with self._lock:
            connection, self._connection = self._connection, None
            if connection is not None:
                connection.close()

    @contextmanager
    def _turn(self, *, patient: bool) -> Iterator[Connection]:
        if not self._lock.acquire(timeout=-1 if patient else self._tuning.sqlite_wait_for_threads):
            raise TimeoutError("database is locked")
        try:
            if self._connection is None:
                self._connection = self.engine.connect()
                self._opened, self.must_exist = self._stat(), True
            elif not os.path.samestat(self._opened, self._stat()):  # Nobody else would see what is written.
                raise OSError("its file was replaced while it was open")
            yield self._connection
        except BaseException:
            self.close()  # After a failed commit, only closing is sure to give up the write lock.
            raise
        finally:
            self._lock.release()

    def _stat(self) -> os.stat_result:
        try:
            return self.path.stat()
        except FileNotFoundError:
            raise FileNotFoundError(_IS_GONE) from None

    def _open(self) -> sqlite3.Connection:
        if self.must_exist and not self.exists():
            raise FileNotFoundError(_IS_GONE)
        if not self.path.parent.is_dir():
            raise FileNotFoundError(f"the folder {self.path.parent} does not exist")
        uri = f"{self.path.as_uri()}?mode={'rw' if self.must_exist else 'rwc'}"
        wait = self._tuning.sqlite_wait_for_processes
        connection = OwnConnection(uri, uri=True, timeout=wait, check_same_thread=False)
        connection.text_factory = lambda data: data.decode(errors="replace")  # One edited row must not fail a receive.
        try:
            _use_wal(connection, wait)
            connection.execute("PRAGMA synchronous=FULL")
            connection.execute("PRAGMA secure_delete=ON")
            connection.execute(f"PRAGMA journal_size_limit={_LOG_SHRINKS_TO}")
        except BaseException:
            connection.close()
            raise
        return connection


def _use_wal(connection: sqlite3.Connection, wait: float) -> None:
    """SQLite does not wait for a lock here, and processes that start together all ask at once."""
    deadline = time.monotonic() + wait
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


# A child that inherits an open connection believes that it holds the parent's file locks, and can corrupt the file.
_files: WeakSet[SqliteFile] = WeakSet()
_files_lock = threading.Lock()
_held_over_fork: list[SqliteFile] = []


def _close_before_fork() -> None:
    _files_lock.acquire()
    for file in _files:
        file._lock.acquire()
        _held_over_fork.append(file)
        file.close()


def _resume_after_fork() -> None:
    while _held_over_fork:
        _held_over_fork.pop()._lock.release()
    _files_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_before_fork, after_in_parent=_resume_after_fork, after_in_child=_resume_after_fork
    )
