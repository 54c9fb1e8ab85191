"""An HTTP adapter whose requests can be interrupted from another thread."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from requests.adapters import HTTPAdapter
from urllib3.connection import HTTPConnection, HTTPSConnection

from cloudmail.providers.cancellation import Cancellation

_current: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


@contextmanager
def cancellable(cancellation: Cancellation) -> Iterator[None]:
    """Let `cancellation` interrupt the requests that this thread makes through an `InterruptibleAdapter`."""
    token = _current.set(cancellation)
    try:
        yield
    finally:
        _current.reset(token)
        cancellation.unwatch()


class _WatchedConnection(HTTPConnection):
    sock: socket.socket | None

    def request(self, *args: Any, **kwargs: Any) -> None:
        if self.sock is None:
            self.connect()
        if self.sock and (cancellation := _current.get()):
            cancellation.watch(self.sock)
        super().request(*args, **kwargs)


class _WatchedTlsConnection(_WatchedConnection, HTTPSConnection):
    pass


_WATCHED: dict[object, Any] = {HTTPConnection: _WatchedConnection, HTTPSConnection: _WatchedTlsConnection}


class InterruptibleAdapter(HTTPAdapter):
    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        pool.ConnectionCls = _WATCHED.get(pool.ConnectionCls, pool.ConnectionCls)
        return pool
