"""Waitress, with a deadline for each connection, refusals that a client can read, and a stop that finishes its work."""

import math
import socket
import time
from contextlib import suppress
from functools import partial
from typing import Any, cast
from wsgiref.types import WSGIApplication

from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.server import BaseWSGIServer, create_server

from cloudmail.gateway import refusals
from cloudmail.gateway.http import response_to
from cloudmail.gateway.limits import Limits
from cloudmail.gateway.refusals import RefusalError
from cloudmail.gateway.resend import largest_request
from cloudmail.gateway.service import Caller, Service

_SWEEP_EVERY = 0.1


class HttpServer:
    """One thread reads the requests, each whole, and then each has a thread of its own."""

    def __init__(self, listener: socket.socket, app: WSGIApplication, service: Service, limits: Limits) -> None:
        self.service, self.limits = service, limits
        self._sockets: dict[int, Any] = {}
        server = create_server(
            app,
            map=self._sockets,
            sockets=[listener],
            threads=limits.connections,
            connection_limit=2 * limits.connections + 100,  # Those that are refused linger.
            channel_timeout=86400,
            recv_bytes=64 * 1024,
            inbuf_overflow=limits.small,
            max_request_header_size=16 * 1024,
            max_request_body_size=2**62,  # Its own refusal resets the connection before the client has read it.
            log_socket_errors=False,
            ident="cloudmail",
        )
        self._server = cast("BaseWSGIServer", server)
        self._server.channel_class = cast("type[HTTPChannel]", partial(_Channel, self))
        self._stop_by = math.inf

    @property
    def channels(self) -> list["_Channel"]:
        return [each for each in list(self._sockets.values()) if isinstance(each, _Channel)]

    @property
    def is_stopping(self) -> bool:
        return self._stop_by < math.inf

    def run(self) -> None:
        """Serve until `stop`, and then until the requests that were begun have been answered."""
        next_sweep = 0.0
        while self._server.accepting or self.channels:
            wasyncore.loop(_SWEEP_EVERY, use_poll=True, map=self._sockets, count=1)
            if (now := time.monotonic()) > next_sweep:
                next_sweep = now + _SWEEP_EVERY
                self._sweep(now)
        self._server.task_dispatcher.shutdown()
        wasyncore.close_all(self._sockets)

    def stop(self) -> None:
        self._stop_by = time.monotonic() + self.limits.grace

    def make_room(self) -> None:
        """When there are too many connections, refuse the one that has waited longest for a request's headers."""
        if len(taken := [each for each in self.channels if not each.is_refused]) > self.limits.connections:
            idle = (each for each in taken if not (each.requests or each.body_size))
            min(idle, key=lambda each: each.deadline).refuse(refusals.too_many_connections())

    def _sweep(self, now: float) -> None:
        if self.is_stopping and self._server.accepting:
            wasyncore.dispatcher.close(self._server)  # Its own close() would also cut the threads off from this loop.
        for each in self.channels:
            if each.requests:
                each.restart_clock()
            elif each.is_refused or each.total_outbufs_len:
                if now > each.deadline:
                    each.handle_close()
            elif now > min(each.deadline, self._stop_by) and each.request:
                each.refuse(refusals.too_slow() if now > each.deadline else refusals.stopping())
            elif (now > each.deadline or self.is_stopping) and not each.request:
                each.handle_close()


class _Channel(HTTPChannel):
    """`request` is the one that is being read, and `requests` are those that are being answered."""

    def __init__(self, owner: HttpServer, *arguments: Any, **options: Any) -> None:
        self._owner = owner
        self._limits = owner.limits
        self.is_refused = False
        self.restart_clock()
        super().__init__(*arguments, **options)
        owner.make_room()

    @property
    def body_size(self) -> int:
        return max(self.request.content_length, self.request.body_bytes_received) if self.request else 0

    def restart_clock(self) -> None:
        self.deadline = time.monotonic() + self._limits.patience

    def received(self, data: bytes) -> bool:
        if self._owner.is_stopping and not (self.request or self.is_refused):
            self.refuse(refusals.stopping())
        if self.is_refused:
            return False
        if self.request is None:
            self.restart_clock()
        self.deadline = self._limits.extended(self.deadline, len(data))
        is_taken = super().received(data)
        if not self.requests and self.body_size > largest_request(self._limits.max_size):
            self.refuse(refusals.too_large(self._limits.max_size))
        return is_taken

    def writable(self) -> bool:
        with self.outbuf_lock:  # The loop would spin while a thread sends, and keep the GIL from that thread.
            return super().writable()

    def service(self) -> None:
        self.restart_clock()
        super().service()

    def refuse(self, refusal: RefusalError) -> None:
        """Answer now, and ignore the rest. Closing with input unread would reset the connection and lose the answer."""
        self.is_refused, self.deadline = True, time.monotonic() + self._limits.linger
        response = response_to(self._owner.service.refusal(Caller("http", self.addr[0]), refusal))
        lines = [f"HTTP/1.1 {response.status}", *map(": ".join, response.headers), "Connection: close", "", ""]
        with suppress(OSError):
            if self.socket and not self.total_outbufs_len:
                self.socket.send("\r\n".join(lines).encode() + response.data)
                self.socket.shutdown(socket.SHUT_WR)
