"""The far end of a `Remote`: builds one object, and calls its methods on the main thread, where workers need to be."""

import os
import pkgutil
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from benchmarks.harness.meter import Meter


def main():
    calls, readings = (Connection(int(descriptor)) for descriptor in sys.argv[1:])
    threading.Thread(target=_answer_readings, args=(readings, Meter()), daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: None)  # A worker that has already returned must live to be read.
    factory, settings = calls.recv()
    subject = pkgutil.resolve_name(factory)(**settings)
    calls.send(None)
    while True:
        method, arguments = calls.recv()
        try:
            calls.send(getattr(subject, method)(*arguments))
        except SystemExit as ending:
            if ending.code:
                raise
            calls.send(None)


def _answer_readings(readings, meter):
    with suppress(EOFError, OSError):
        while True:
            readings.recv()
            readings.send(meter.read())
    os._exit(0)  # The benchmark is gone, and a worker would otherwise run for ever.


if __name__ == "__main__":
    main()
