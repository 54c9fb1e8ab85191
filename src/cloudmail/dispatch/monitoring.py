"""`/healthz`, `/readyz` and `/metrics`, and nothing else."""

import socket
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from prometheus_client import generate_latest

from cloudmail.dispatch.metrics import Metrics, StoreMonitor
from cloudmail.dispatch.runtime import Runtime
from cloudmail.errors import ConfigurationError


class HealthServer(ThreadingTCPServer):
    """`HTTPServer` adds only a lookup of this machine's name, which can take seconds."""

    allow_reuse_address = True
    daemon_threads = True
    block_on_close = False

    def __init__(self, host: str, port: int, runtime: Runtime) -> None:
        self.runtime = runtime
        self._store = StoreMonitor(runtime.store, runtime.health)
        self.metrics = Metrics(self._store, runtime.router, runtime.orders)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise ConfigurationError(
                f"cannot serve health checks on {host}:{port}: {error.strerror}. Change --health-port or --health-host"
            ) from None
        self._thread = threading.Thread(target=self.serve_forever, args=(0.1,), name="cloudmail-health", daemon=True)
        self._thread.start()

    def why_not_ready(self) -> str | None:
        if self.runtime.shutdown.has_begun:
            return "stopping"
        if not self._store.is_up():
            return "the store is unavailable"
        if self.runtime.orders.is_behind:
            return "the pauses and suppressions cannot be read in time"
        return "every relay is paused" if self.runtime.router.are_all_paused else None

    def close(self) -> None:
        self.shutdown()
        self._thread.join()
        self.server_close()

    def handle_error(self, request: object, client_address: object) -> None:
        """A prober that hangs up early is not worth a traceback."""


class _Handler(BaseHTTPRequestHandler):
    server: HealthServer
    timeout = 10
    server_version, sys_version = "cloudmail", ""

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/healthz":
                self._verdict(self.server.runtime.why_not_alive())
            case "/readyz":
                self._verdict(self.server.why_not_ready())
            case "/metrics":
                self._reply(HTTPStatus.OK, generate_latest(self.server.metrics.registry), "; version=0.0.4")
            case _:
                self._reply(HTTPStatus.NOT_FOUND, b"not found\n")

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *args: object) -> None:
        """Probes come every few seconds, and would drown the log."""

    def _verdict(self, problem: str | None) -> None:
        self._reply(HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK, f"{problem or 'ok'}\n".encode())

    def _reply(self, status: HTTPStatus, body: bytes, version: str = "") -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"text/plain{version}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)
