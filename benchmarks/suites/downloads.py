"""The memory of `cloudmail serve` while many people download a large file."""

import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from hashlib import file_digest, sha256
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from urllib.request import urlopen

from benchmarks.harness.report import number
from benchmarks.harness.stores import sqlite_file
from cloudmail import Attachment, EmailClient, EmailDispatcher, MailMessage
from tests.support.azurite import Azurite
from tests.support.loopback import free_port
from tests.support.postgres import Postgres

_AT_ONCE = 10


def at_once(plan, report):
    content = os.urandom(plan.download_bytes)
    with sqlite_file() as file, Postgres(durable=True) as postgres, Azurite() as azurite:
        stores = {"Azure": azurite.connection_string, "SQLite": f"sqlite:///{file}", "PostgreSQL": postgres.url()}
        for store, url in stores.items():
            port = free_port()
            with mock.patch.dict(
                os.environ, CLOUDMAIL_SECRET="0" * 32, CLOUDMAIL_PUBLIC_URL=f"http://127.0.0.1:{port}"
            ):
                took, peak = _download(url, port, _send(url, content), sha256(content).digest())
            figure = f"{_AT_ONCE} downloads of {plan.download_bytes // 10**6} MB at once"
            report.further(figure, store, f"the server peaks at {peak // 1024} MiB, and all end in {number(took)} s")


def _send(url, content):
    links = []
    relay = SimpleNamespace(relay=lambda mail: links.append(re.search(r"http\S+", mail.message.text)[0]))
    with EmailClient(url, link_over="1MB") as client:
        client.send(MailMessage(sender="a@example.com", to="b@example.com", attachments=Attachment("a.bin", content)))
    EmailDispatcher(url, relay).drain()
    return links[0]


def _download(url, port, link, digest):
    def fetch(_):
        with urlopen(link) as answer:
            return file_digest(answer, "sha256").digest()

    command = [Path(sys.executable).with_name("cloudmail"), "serve", "--store", url, "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server, ThreadPoolExecutor(_AT_ONCE) as pool:
        try:
            server.stderr.readline()
            began_at = time.monotonic()
            if set(pool.map(fetch, range(_AT_ONCE))) != {digest}:
                raise RuntimeError("a download was not the file")
            status = Path(f"/proc/{server.pid}/status").read_text()
            return time.monotonic() - began_at, int(re.search(r"VmHWM:\s*(\d+)", status)[1])
        finally:
            server.terminate()
