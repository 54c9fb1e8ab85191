"""`cloudmail-dispatch` in a process of its own, which stays on loopback and ends when its parent does."""

import os
import resource
import signal
import subprocess
import sys
import threading
import time

from tests.support import isolation
from tests.support.programs import ROOT
from tests.support.waiting import wait_until


def python(module, *arguments, environment=None, **options):
    """Start one of the tests' modules as a program."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **(environment or {})}
    return subprocess.Popen(command, env=environment, text=True, stdout=subprocess.PIPE, **options)


def limit_files_to(size):
    """Stands in for a full disk: no file of this process can be written beyond `size`. None lifts the limit."""
    ceiling = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    resource.setrlimit(resource.RLIMIT_FSIZE, (ceiling if size is None else size, ceiling))


class DispatcherProcess:
    """The keywords are the program's flags."""

    def __init__(self, *, environment=None, **flags):
        arguments = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        self.lines = []
        self.spoke_at = 0.0
        self._child = python(
            __name__, *arguments, environment=environment, stdin=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        self.pid = self._child.pid
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def log(self):
        return "".join(self.lines)

    @property
    def is_running(self):
        return self._child.poll() is None

    def wait_until_ready(self):
        wait_until(lambda: "dispatching queue" in self.log or not self._reader.is_alive(), 90, what="a dispatcher")
        assert "dispatching queue" in self.log, self.log
        return self

    def fill_disk(self):
        self._child.send_signal(signal.SIGUSR1)

    def free_disk(self):
        self._child.send_signal(signal.SIGUSR2)

    def signal_to_stop(self):
        self._child.terminate()

    def terminate(self):
        """Send SIGTERM, and return the exit code."""
        self._child.terminate()
        return self._wait()

    def kill(self):
        self._child.kill()
        self._wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def _wait(self):
        code = self._child.wait(90)
        self._reader.join()
        self._child.stdin.close()
        return code

    def _read(self):
        with self._child.stdout as output:
            for line in output:
                self.lines.append(line)
                self.spoke_at = time.monotonic()


def _end_with_parent():
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    from cloudmail.cli.dispatch import run

    isolation.confine_to_loopback()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    signal.signal(signal.SIGUSR1, lambda *_: limit_files_to(0))
    signal.signal(signal.SIGUSR2, lambda *_: limit_files_to(None))
    run()
