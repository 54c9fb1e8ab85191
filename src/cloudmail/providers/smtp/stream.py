"""Reading and writing a socket under a time-out that changes with each stage of a mail."""

import io
import socket
from collections.abc import Callable
from typing import Any


class Stream(io.RawIOBase):
    """Each read or write waits for `timeout` seconds at most.

    Setting a socket's own time-out is a system call, and so a switch of threads. It is therefore left as it is, and
    extended only for a wait that outlasts it.
    """

    def __init__(self, sock: socket.socket, timeout: float) -> None:
        self.timeout = timeout
        self._sock = sock
        self._first_wait = timeout
        sock.settimeout(timeout)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._in_time(self._sock.recv_into, buffer)

    def write_all(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._in_time(self._sock.send, rest) :]

    def _in_time(self, transfer: Callable[[Any], int], data: Any) -> int:
        if self.timeout < self._first_wait:
            self._first_wait = self.timeout
            self._sock.settimeout(self.timeout)
        try:
            return transfer(data)
        except TimeoutError:
            if self.timeout == self._first_wait:
                raise
        self._sock.settimeout(self.timeout - self._first_wait)
        try:
            return transfer(data)
        finally:
            self._sock.settimeout(self._first_wait)
