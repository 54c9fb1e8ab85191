"""A throw-away PgBouncer in transaction mode, in front of one PostgreSQL database."""

import contextlib
import os
import shutil
import signal
import tempfile
from pathlib import Path

from sqlalchemy import make_url

from tests.support.loopback import HOST, free_port, is_listening
from tests.support.programs import MissingProgramError, Process

_SETTINGS = """
[databases]
{url.database} = host={url.host} port={url.port} user={url.username} password={url.password}
[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = {size}
server_round_robin = 1
"""


class PgBouncer:
    """`url` is the database's URL through it. Each transaction gets the next of its `size` server connections."""

    def __init__(self, url, size):
        self._target, self._size = make_url(url), size
        self.port = free_port()
        self.url = self._target.set(host=HOST, port=self.port).render_as_string(False)

    def __enter__(self):
        if not (program := shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")):
            raise MissingProgramError("PgBouncer is needed: install it, and put pgbouncer on the PATH")
        with contextlib.ExitStack() as stack:
            settings = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pgbouncer-")), "pgbouncer.ini")
            settings.write_text(_SETTINGS.format(url=self._target, host=HOST, port=self.port, size=self._size))
            as_user = ["--user", "nobody"] if os.geteuid() == 0 else []  # It refuses to run as root.
            process = Process([program, *as_user, settings], stop_signal=signal.SIGKILL)
            stack.callback(process.close)
            process.start(ready=lambda: is_listening(self.port))
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()
