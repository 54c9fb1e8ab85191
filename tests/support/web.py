"""A keep-alive HTTP server whose whole behaviour is one method."""

import http.client
import json
import time
from dataclasses import dataclass, field
from functools import cached_property

from tests.support.loopback import Server
from tests.support.script import DROP


@dataclass
class Request:
    method: str
    path: str  # With the query string.
    headers: http.client.HTTPMessage  # Names match in any letter case.
    body: bytes = field(repr=False)
    connection: int
    time: float = field(default_factory=time.time)

    @cached_property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)

    @classmethod
    def of_json(cls, value, status=200, headers=None):
        return cls(status, json.dumps(value).encode(), {"Content-Type": "application/json", **(headers or {})})

    def encode(self):
        headers = self.headers
        if not any(name.lower() == "content-length" for name in headers):
            headers = {**headers, "Content-Length": len(self.body)}
        lines = [f"HTTP/1.1 {self.status} {http.client.responses.get(self.status, 'Unknown')}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        return "\r\n".join([*lines, "", ""]).encode("latin-1") + self.body


class WebServer(Server):
    @property
    def url(self):
        return f"http://{self.host}:{self.port}"

    def respond(self, request):
        """Return a `Response`, or `DROP` to cut the line instead."""
        raise NotImplementedError

    def serve(self, sock, number):
        with sock.makefile("rb") as reader:
            while request := _read_request(reader, number):
                response = self.respond(request)
                if response is DROP:
                    return
                sock.sendall(response.encode())


def _read_request(reader, connection):
    """The next request, or None when the client went away before finishing one."""
    words = reader.readline().decode("latin-1").split()
    if len(words) != 3:
        return None
    headers = http.client.parse_headers(reader)
    length = int(headers.get("Content-Length", 0))
    body = reader.read(length)
    return Request(words[0], words[1], headers, body, connection) if len(body) == length else None
