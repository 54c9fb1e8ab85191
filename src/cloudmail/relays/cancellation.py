"""Giving up a relay call from another thread, so that it sends nothing later and holds no socket."""

import socket
import threading
from contextlib import suppress

from cloudmail.errors import TransientRelayError


class Cancellation:
    """Travels with one call. The relay says which socket it is using, and the dispatcher may shut that down."""

    def __init__(self) -> None:
        self.is_cancelled = False
        self._lock = threading.Lock()
        self._watched: socket.socket | None = None
        """A duplicate, which stays valid when the relay wraps its own socket in TLS or closes it."""

    def check(self) -> None:
        """Raise if the call has been given up. A relay asks before each step that could deliver the mail."""
        if self.is_cancelled:
            raise TransientRelayError("the call was given up before the mail was sent")

    def watch(self, sock: socket.socket) -> None:
        """Make this the socket that `interrupt` shuts down, until `unwatch`."""
        self.unwatch()
        with self._lock:
            self.check()
            self._watched = socket.fromfd(sock.fileno(), sock.family, sock.type)

    def unwatch(self) -> None:
        with self._lock:
            if self._watched is not None:
                self._watched.close()
                self._watched = None

    def cancel(self) -> None:
        """Forbid the call to start sending. One that has sent the mail may still wait for its answer."""
        self.is_cancelled = True

    def interrupt(self) -> bool:
        """Cancel the call, and end any wait on its socket. False if it has none, and so may never return."""
        with self._lock:
            self.cancel()
            if self._watched is not None:
                with suppress(OSError):
                    self._watched.shutdown(socket.SHUT_RDWR)
            return self._watched is not None
