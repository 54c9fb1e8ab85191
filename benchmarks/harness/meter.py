"""What this process has used so far. Every contender carries the same meter."""

import http.client
import resource
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

_STATUS = Path("/proc/self/status")


class Usage(NamedTuple):
    cpu: float  # User and system seconds, of all threads.
    requests: int
    writes: int  # The requests other than GET.
    memory: int
    peak_memory: int


class Meter:
    """Counts at `http.client`, which lies under requests and urllib3.

    It counts responses, because the Azure SDK also calls `request` merely to format the parts of a batch.
    """

    def __init__(self):
        self._requests = self._writes = 0
        lock = threading.Lock()
        getresponse = http.client.HTTPConnection.getresponse

        def counted(connection):
            with lock:
                self._requests += 1
                self._writes += connection._method != "GET"
            return getresponse(connection)

        http.client.HTTPConnection.getresponse = counted

    def read(self):
        return Usage(time.process_time(), self._requests, self._writes, *_memory())


def _memory():
    # On Linux, getrusage reports the parent's peak if that was higher at the fork.
    if _STATUS.exists():
        fields = dict(line.split(":", 1) for line in _STATUS.read_text().splitlines())
        return [int(fields[name].split()[0]) * 1024 for name in ("VmRSS", "VmHWM")]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return [peak, peak]
