"""Other people's servers, run as a child process or in a container behind one interface."""

import collections
import contextlib
import os
import signal
import subprocess
import threading
from functools import cache
from pathlib import Path

from tests.support.loopback import HOST
from tests.support.waiting import wait_until

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"

ORIGINAL_ENVIRONMENT = dict(os.environ)
"""The environment before any test cleared it. Installers need its proxy settings."""


class MissingProgramError(Exception):
    """This machine cannot run a server. The message says what to install."""


class Process:
    """A program in a process group of its own, because ending a launcher such as npx alone orphans the server."""

    def __init__(self, command, *, stop_signal=signal.SIGTERM, **options):
        self._command = [str(word) for word in command]
        self._stop_signal = stop_signal
        self._options = {"env": ORIGINAL_ENVIRONMENT, **options}
        self._output = collections.deque(maxlen=40)
        self._child = None

    def start(self, ready, timeout=180):
        self._child = subprocess.Popen(
            self._command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
            **self._options,
        )
        # Its input ends when this process does, so even a killed test run leaves no server behind.
        farewell = f"read _; kill -{self._stop_signal.name.removeprefix('SIG')} -{self._child.pid}"
        self._watchdog = subprocess.Popen(["/bin/sh", "-c", farewell], stdin=subprocess.PIPE, start_new_session=True)
        self._reader = threading.Thread(target=self._read, args=(self._child.stdout,), daemon=True)
        self._reader.start()
        try:
            wait_until(lambda: not self._reader.is_alive() or ready(), timeout, 0.05, what=self._command[0])
            if not self._reader.is_alive():
                raise RuntimeError(f"{' '.join(self._command)} ended at once:\n{''.join(self._output)}")
        except BaseException:
            self.stop()
            raise

    def stop(self):
        if not self._child:
            return
        self._watchdog.kill()
        self._watchdog.communicate()
        for ending in (self._stop_signal, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, ending)
            self._reader.join(15)  # The output ends when the last process of the group does.
            if not self._reader.is_alive():
                break
        self._child.wait()
        self._child = None

    def close(self):
        self.stop()

    def _read(self, output):
        with output:
            for line in output:
                self._output.append(line)


class Container:
    """`ports` maps the container's ports to fixed ones on loopback, so they survive `stop` and `start`."""

    def __init__(self, image, command, ports, environment=None):
        from testcontainers.core.container import DockerContainer

        self._container = DockerContainer(image, command=[str(word) for word in command], env=environment)
        # `with_bind_ports` takes no address, and would publish each port to the whole network.
        self._container.ports = {f"{inside}/tcp": (HOST, outside) for inside, outside in ports.items()}
        self._created = False

    def start(self, ready, timeout=180):
        if self._created:
            self._container.get_wrapped_container().start()
        else:
            self._container.start()
            self._created = True
        wait_until(ready, timeout, 0.2, what=self._container.image)

    def stop(self):
        self._container.get_wrapped_container().stop()

    def close(self):
        if self._created:
            self._container.stop()


@cache
def docker_runs():
    """Whether this machine has an engine of its own. A remote one would publish its ports beyond loopback."""
    address = ORIGINAL_ENVIRONMENT.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
    if not (address.startswith("unix://") and Path(address.removeprefix("unix://")).is_socket()):
        return False

    import docker

    try:
        with contextlib.closing(docker.DockerClient(address, timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False
