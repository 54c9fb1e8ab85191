"""An object in a process of its own, so that the CPU and memory of that process are the object's alone."""

import multiprocessing
import subprocess
import sys
import tempfile

from tests.support.programs import ROOT

_PATIENCE = 600


class Remote:
    """`factory` is `module:name`, and is called there with `settings`. `python` chooses the environment."""

    def __init__(self, factory, python=sys.executable, **settings):
        self._name = factory
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._calls, far_calls = multiprocessing.Pipe()
        self._readings, far_readings = multiprocessing.Pipe()
        with far_calls, far_readings:
            descriptors = [far_calls.fileno(), far_readings.fileno()]
            self._process = subprocess.Popen(
                [python, "-m", "benchmarks.harness.host", *map(str, descriptors)],
                cwd=ROOT,
                env={"LANG": "C.UTF-8"},  # No proxy and no real store or relay may come in from outside.
                pass_fds=descriptors,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
            )
        self._calls.send((factory, settings))

    def __enter__(self):
        try:
            self.result()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        for file in (self._calls, self._readings, self._output):
            file.close()

    def call(self, method, *arguments):
        self.begin(method, *arguments)
        return self.result()

    def begin(self, method, *arguments):
        self._calls.send((method, arguments))

    def result(self):
        return self._receive(self._calls)

    def stop(self):
        """End the call under way as a host ends a worker, and wait until it has returned."""
        self._process.terminate()
        self.result()

    def usage(self):
        try:
            self._readings.send(None)
        except OSError:
            raise self._failure("ended") from None
        return self._receive(self._readings)

    def last_words(self):
        self._output.seek(0)
        return self._output.read()[-3000:].decode(errors="replace")

    def _receive(self, channel):
        try:
            if channel.poll(_PATIENCE):
                return channel.recv()
        except (EOFError, OSError):
            raise self._failure("ended") from None
        raise self._failure("does not answer")

    def _failure(self, what):
        return RuntimeError(f"{self._name} {what}:\n{self.last_words()}")
