"""Running an app alone, on Waitress, which reads each request whole before it takes a thread."""

import socket
import time
from contextlib import suppress
from typing import Any
from wsgiref.types import WSGIApplication

from waitress.channel import HTTPChannel
from waitress.server import BaseWSGIServer, create_server

from cloudmail.errors import ConfigurationError


class _Channel(HTTPChannel):
    """Waitress closes only a silent connection, which a client can prevent for ever with a byte now and then."""

    request_within: float
    stalled_after: float
    _waiting_since: float | None = None
    _sending_since: float | None = None

    def readable(self) -> bool:
        if self.requests or self.total_outbufs_len:
            self._waiting_since = None
        elif self._waiting_since is None:
            self._waiting_since = time.monotonic()
        elif time.monotonic() - self._waiting_since > self.request_within:
            self.will_close = True
        return super().readable()

    def writable(self) -> bool:
        if not self.total_outbufs_len:
            self._sending_since = None
        elif self._sending_since is None:
            self._sending_since = time.time()
        elif time.time() - max(self._sending_since, self.last_activity) > self.stalled_after and self.socket:
            with suppress(OSError):
                self.socket.shutdown(socket.SHUT_RDWR)  # Waitress would keep its thread for ever.
        with self.outbuf_lock:  # The loop would spin while a thread sends, and keep the GIL from that thread.
            return super().writable()

    def service(self) -> None:
        self._waiting_since = None
        super().service()


class Server:
    """Listens once it is made.

    A client has `request_within` seconds to send a request, and may take none of its answer for `stalled_after`.
    A download then resumes with a new request.
    """

    def __init__(
        self,
        app: WSGIApplication,
        host: str,
        port: int,
        *,
        max_body: int,
        request_within: float = 15,
        stalled_after: float = 60,
    ) -> None:
        sockets: dict[int, Any] = {}
        try:
            self._server = create_server(
                app,
                map=sockets,
                host=host,
                port=port,
                threads=64,
                inbuf_overflow=256 * 1024,
                outbuf_high_watermark=2**20,
                connection_limit=900,
                asyncore_use_poll=True,
                max_request_header_size=16 * 1024,
                max_request_body_size=max_body + 1,
                log_socket_errors=False,
                ident="cloudmail",
            )
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise ConfigurationError(f"cannot serve on {host}:{port}: {cause}. Change --port or --host") from None
        listeners = [each for each in sockets.values() if isinstance(each, BaseWSGIServer)]
        channel = type("Channel", (_Channel,), {"request_within": request_within, "stalled_after": stalled_after})
        for listener in listeners:
            listener.channel_class = channel
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{listeners[0].getsockname()[1]}"

    def run(self) -> None:
        """Serve until a `KeyboardInterrupt`, and then give the requests under way a few seconds."""
        self._server.run()
