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
        self._is_duplicate = False

    def check(self) -> None:
        """Raise if the call has been given up. A relay asks before each step that could deliver the mail."""
        if self.is_cancelled:
            raise TransientRelayError("the call was given up before the mail was sent")

    def watch(self, sock: socket.socket, *, is_established: bool = False) -> None:
        """Make this the socket that `interrupt` shuts down, until `unwatch`.

        A new one is duplicated, since wrapping it in TLS takes its descriptor away.
        """
        self.unwatch()
        with self._lock:
            self.check()
            self._watched, self._is_duplicate = (sock, False) if is_established else (_duplicate(sock), True)

    def unwatch(self) -> None:
        with self._lock:
            if self._watched is not None and self._is_duplicate:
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
                with suppress(OSError, ValueError), _duplicate(self._watched) as sock:
                    if self._watched.fileno() != -1:  # Else it was just closed, and its number may be another's.
                        sock.shutdown(socket.SHUT_RDWR)
            return self._watched is not None


def _duplicate(sock: socket.socket) -> socket.socket:
    return socket.fromfd(sock.fileno(), sock.family, sock.type)
