"""Proxies that stand between cloudmail and its store, count what passes, and break on request.

with AzureProxy(azurite) as proxy:
    client = EmailClient(proxy.connection_string)
    with proxy.inject(LOSE_REPLY, rate=0.1, seed=7):
        ...
    assert proxy.count(service="queue", method="POST") == 1
"""

import contextlib
import http.client
import json
import random
import socket
import threading
import time
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from tests.support.azurite import Account
from tests.support.loopback import Server, hang_up
from tests.support.script import DROP, Script
from tests.support.web import Response, WebServer

LOSE_REPLY = "lose the reply"  # The store does the work, and the client never learns of it.
BUSY = "answer 503"
FORBIDDEN = "answer 403"
DARK = "never answer"

_REFUSALS = {
    BUSY: (503, "ServerBusy", "The server is busy."),
    FORBIDDEN: (403, "AuthorizationPermissionMismatch", "This request is not authorized to perform this operation."),
}
_HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding"}


@dataclass
class Call:
    service: str  # "blob", "queue" or "table"
    method: str
    path: str  # After the account's name, without the query: "/NAME/messages"
    query: str
    fault: object = None
    status: int | None = None  # The store's own answer, if the request reached it.
    time: float = field(default_factory=time.time)


class AzureProxy:
    """Listens on one port for each service. A SharedKey signature covers neither host nor port, so it stays valid."""

    def __init__(self, account):
        self.calls = []
        self.script = Script()
        self._fronts = {service: _Front(self, service, url) for service, url in account.endpoints.items()}
        endpoints = {service: front.url + front.upstream.path for service, front in self._fronts.items()}
        self.account = Account(endpoints, account.name, account.key)
        self.connection_string = self.account.connection_string

    def inject(self, fault, *, when=None, times=None, rate=1.0, seed=0):
        """Apply `fault` to a share of the calls that `when` picks, until the rule is cancelled or its `with` ends.

        A fault is `LOSE_REPLY`, `BUSY`, `FORBIDDEN`, `DARK`, a `Response`, or an action of `tests.support.script`.
        """
        dice = random.Random(seed)
        return self.script.add(fault, lambda call: (when is None or when(call)) and dice.random() < rate, times)

    def heal(self):
        self.script.clear()

    def count(self, **fields):
        """How many calls had these fields, as in `count(service="table")`."""
        return sum(all(getattr(call, name) == value for name, value in fields.items()) for call in self.calls)

    def start(self):
        for front in self._fronts.values():
            front.start()
        return self

    def stop(self):
        for front in self._fronts.values():
            front.stop()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class _Front(WebServer):
    def __init__(self, proxy, service, upstream):
        super().__init__()
        self.proxy = proxy
        self.api = service
        self.upstream = urlsplit(upstream)
        self._this = threading.local()

    def serve(self, sock, number):
        self._this.client = sock
        super().serve(sock, number)

    def respond(self, request):
        path, _, query = request.path.partition("?")
        call = Call(self.api, request.method, path.removeprefix(self.upstream.path.rstrip("/")), query)
        self.proxy.calls.append(call)
        fault = call.fault = self.proxy.script.play(call)
        if fault is DROP or isinstance(fault, Response):
            return fault
        if fault in _REFUSALS:
            return self._refusal(request, *_REFUSALS[fault])
        if fault == DARK:
            while self._this.client.recv(1 << 16):  # Until the client gives up.
                pass
            return DROP
        try:
            response = self._forward(request)
        except http.client.HTTPException:
            return DROP
        call.status = response.status
        return DROP if fault == LOSE_REPLY else response

    def _forward(self, request):
        # A connection for each request: a kept one that Azurite has closed would be a fault that nobody asked for.
        with contextlib.closing(http.client.HTTPConnection(self.upstream.netloc, timeout=120)) as upstream:
            upstream.putrequest(request.method, request.path, skip_host=True, skip_accept_encoding=True)
            for name, value in request.headers.items():
                upstream.putheader(name, value)
            upstream.endheaders(request.body)
            reply = upstream.getresponse()
            headers = {name: value for name, value in reply.getheaders() if name.lower() not in _HOP_BY_HOP}
            return Response(reply.status, reply.read(), headers)

    def _refusal(self, request, status, code, message):
        if self.api == "table":
            kind, body = "json", json.dumps({"odata.error": {"code": code, "message": {"value": message}}})
        else:
            kind, body = "xml", f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
        headers = {"Content-Type": f"application/{kind}", "x-ms-error-code": code}
        return Response(status, b"" if request.method == "HEAD" else body.encode(), headers)


class TcpProxy(Server):
    """Passes bytes to the server that a URL names. `url` is the same URL through the proxy."""

    def __init__(self, url):
        super().__init__()
        target = urlsplit(url)
        login, at, _ = target.netloc.rpartition("@")
        self.url = target._replace(netloc=f"{login}{at}{self.host}:{self.port}").geturl()
        self.passed = 0  # Bytes, in both directions.
        self._target = (target.hostname, target.port)
        self._flowing = threading.Event()
        self._flowing.set()

    def point_at(self, server):
        """Lead new connections to another server, as a name does after a failover. Open ones stay."""
        self._target = (server.host, server.port)

    def go_dark(self):
        """Accept connections and hold every byte, as a network that drops packets does, until `heal`."""
        self._flowing.clear()

    def heal(self):
        self._flowing.set()

    def stop(self):
        super().stop()
        self.heal()

    def serve(self, sock, number):
        with socket.create_connection(self._target) as upstream:
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=self._pump, args=(upstream, sock), daemon=True)
            replies.start()
            self._pump(sock, upstream)
            replies.join()

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 16):
                self._flowing.wait()
                self.passed += len(chunk)
                sink.sendall(chunk)
        self._flowing.wait()
        hang_up(sink)
