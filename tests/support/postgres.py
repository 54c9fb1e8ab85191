"""A throw-away PostgreSQL server: in a container where Docker runs, otherwise from the machine's own programs."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.support import certificates
from tests.support.loopback import HOST, free_port
from tests.support.programs import Container, MissingProgramError, Process, docker_runs

IMAGE = "postgres:17.6-alpine"


class Postgres:
    """Its data outlives `stop` and `start`. Unless `durable` it skips fsync, which only a power cut would show.

    With `tls`, or as a `standby_of` another, it is never a container, and neither may its primary be: use `local`.
    """

    host = HOST
    user = "postgres"
    password = "pg-secret-7f3a9c"

    def __init__(self, *, durable=False, local=False, tls=False, standby_of=None, vacuum_every=60):
        self.port = free_port()
        self._is_local = local or tls or standby_of
        self._tls = tls
        self._primary = standby_of
        self._settings = ["-c", "max_connections=300", "-c", f"fsync={'on' if durable else 'off'}"]
        self._settings += ["-c", f"autovacuum_naptime={vacuum_every}"]

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            if not self._is_local and docker_runs():
                command = ["postgres", *self._settings]
                self._program = Container(IMAGE, command, {5432: self.port}, {"POSTGRES_PASSWORD": self.password})
            else:
                self._program = self._local(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="postgres-"))))
            stack.callback(self._program.close)
            self.start()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def url(self, database="postgres"):
        return f"postgresql://{self.user}:{self.password}@{self.host}:{self.port}/{database}"

    @contextlib.contextmanager
    def database(self, encoding=None):
        """The URL of an empty database, which is dropped afterwards."""
        name = f"test_{uuid.uuid4().hex}"
        self._execute(
            f"CREATE DATABASE {name}" + (f" ENCODING {encoding} LOCALE 'C' TEMPLATE template0" if encoding else "")
        )
        try:
            yield self.url(name)
        finally:
            with contextlib.suppress(psycopg.OperationalError):  # The test may have left the server stopped.
                self._execute(f"DROP DATABASE {name} WITH (FORCE)")

    def start(self):
        self._program.start(ready=self._answers)

    def stop(self):
        self._program.stop()

    def restart(self):
        self.stop()
        self.start()

    def _execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True, connect_timeout=10) as connection:
            connection.execute(statement)

    def _answers(self):
        try:
            self._execute("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True

    def _local(self, folder):
        programs = server_programs()
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        password_file = folder / "password"
        password_file.write_text(self.password)
        password_file.chmod(0o644)
        initdb = [programs / "initdb", "--no-sync", "--encoding=UTF8", "--locale=C", "--auth=scram-sha-256"]
        initdb += [f"--username={self.user}", f"--pwfile={password_file}", "data"]
        if self._primary:
            initdb = [programs / "pg_basebackup", "-d", self._primary.url(), "-D", "data", "-R", "-N", "-c", "fast"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **options)
        if self._tls:
            pem = folder / "server.pem"
            certificates.certificate().private_key_and_cert_chain_pem.write_to_path(pem)
            pem.chmod(0o600)
            os.chown(pem, options.get("user", -1), -1)
            self._settings += ["-c", "ssl=on", "-c", f"ssl_cert_file={pem}", "-c", f"ssl_key_file={pem}"]
        command = [programs / "postgres", "-D", "data", "-h", HOST, "-p", self.port, "-k", "", *self._settings]
        # On SIGTERM it would wait for every client to leave.
        return Process(command, stop_signal=signal.SIGINT, **options)


def server_programs():
    # Debian keeps them off the PATH.
    candidates = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    for initdb in filter(None, candidates):
        if (folder := Path(initdb).resolve().parent).joinpath("postgres").exists():
            return folder
    raise MissingProgramError("PostgreSQL is needed: start Docker, or install the server and put initdb on the PATH")
