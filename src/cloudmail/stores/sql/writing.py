"""Running the writes that every mail needs, where SQLAlchemy's work for a statement would cost more than SQLite's."""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, Insert, Update
from sqlalchemy.dialects import sqlite


class OwnConnection(sqlite3.Connection):
    """One that cloudmail opened, so no application expects to see its statements in SQLAlchemy's events or log."""


def write_rows(connection: Connection, statement: Insert | Update, rows: Sequence[Mapping[str, Any]]) -> int:
    """Run the statement with each of these parameters, which have the same names. Returns how many rows changed."""
    driver = connection.connection.dbapi_connection
    if not isinstance(driver, OwnConnection):
        return connection.execute(statement, rows).rowcount
    text, constants = _compiled(statement, tuple(rows[0]))
    common = {**constants, "now": time.time()}
    return driver.executemany(text, [{**common, **row} for row in rows]).rowcount


@lru_cache(maxsize=64)
def _compiled(statement: Insert | Update, names: tuple[str, ...]) -> tuple[str, Mapping[str, Any]]:
    compiled = statement.compile(dialect=sqlite.dialect(paramstyle="named"), column_keys=list(names))
    return str(compiled), {name: value for name, value in compiled.params.items() if name not in names}
