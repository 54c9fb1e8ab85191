"""Where the outbox's connections come from."""

import os
from contextlib import AbstractContextManager
from typing import Protocol

from sqlalchemy import Connection, Engine


class Connector(Protocol):
    engine: Engine

    def begin(self, *, patient: bool) -> AbstractContextManager[Connection]:
        """A transaction. A `patient` one is for reports and housekeeping, whose statements may take long."""

    def close(self) -> None: ...


class PooledEngine:
    """An engine with a pool, such as the application's own, which is used as it is and never closed."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._pid = os.getpid()

    def begin(self, *, patient: bool) -> AbstractContextManager[Connection]:
        self._forget_parents_connections()
        return self.engine.begin()

    def close(self) -> None:
        pass

    def _forget_parents_connections(self) -> None:
        if self._pid != os.getpid():
            self.engine.dispose(close=False)
            self._pid = os.getpid()
