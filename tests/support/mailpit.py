"""Mailpit: an inbox whose MIME parser owes nothing to Python's."""

import json
import shutil
import socket
import urllib.request

from tests.support.loopback import HOST, free_port
from tests.support.programs import TOOLS, Container, MissingProgramError, Process, docker_runs
from tests.support.waiting import wait_until

IMAGE = "axllent/mailpit:v1.30.1"
_OFFLINE = ["--disable-version-check", "--smtp-disable-rdns"]
_without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Mailpit:
    host = HOST

    def __init__(self):
        self.port = free_port()
        self.http_port = free_port()
        self.url = f"smtp://{HOST}:{self.port}"

    def __enter__(self):
        if program := shutil.which("mailpit") or shutil.which(TOOLS / "mailpit/bin/mailpit"):
            addresses = ["--smtp", f"{HOST}:{self.port}", "--listen", f"{HOST}:{self.http_port}"]
            self._program = Process([program, *_OFFLINE, "--max", "0", *addresses])
        elif docker_runs():
            self._program = Container(IMAGE, [*_OFFLINE, "--max", "0"], {1025: self.port, 8025: self.http_port})
        else:
            raise MissingProgramError("Mailpit is needed: start Docker, or put mailpit on the PATH")
        self._program.start(ready=self._answers)
        return self

    def __exit__(self, *_):
        self._program.close()

    def ids(self):
        """Oldest first."""
        return [summary["ID"] for summary in reversed(json.loads(self._call("v1/messages?limit=100000"))["messages"])]

    def message(self, mail_id):
        """As Mailpit parsed it: ID, From, To, Cc, Bcc, ReplyTo, Subject, Text, HTML, Attachments, Inline."""
        return json.loads(self._call(f"v1/message/{mail_id}"))

    def headers(self, mail_id):
        return json.loads(self._call(f"v1/message/{mail_id}/headers"))

    def part(self, mail_id, part_id):
        """The decoded bytes of an entry of Attachments or Inline, by its PartID."""
        return self._call(f"v1/message/{mail_id}/part/{part_id}")

    def raw(self, mail_id):
        return self._call(f"v1/message/{mail_id}/raw")

    def wait_for(self, count=1, timeout=20):
        """All parsed messages, oldest first, once there are at least `count`."""
        wait_until(lambda: len(self.ids()) >= count, timeout, what=f"{count} mails in Mailpit")
        return [self.message(mail_id) for mail_id in self.ids()]

    def clear(self):
        self._call("v1/messages", method="DELETE")

    def _call(self, path, method="GET"):
        request = urllib.request.Request(f"http://{HOST}:{self.http_port}/api/{path}", method=method)
        with _without_proxy.open(request, timeout=30) as response:
            return response.read()

    def _answers(self):
        try:
            self.ids()
            with socket.create_connection((HOST, self.port), timeout=5) as smtp:
                return smtp.recv(3) == b"220"
        except OSError:
            return False
