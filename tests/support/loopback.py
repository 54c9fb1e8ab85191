"""Ports on loopback, and the threaded TCP server under every double and proxy."""

import contextlib
import itertools
import secrets
import socket
import threading

HOST = "127.0.0.1"
_PORTS = range(12_000, 32_000)
_handed_out = set()


def free_port():
    """A port below the range that the kernel hands out, so it stays free while its server is stopped."""
    while True:
        port = secrets.choice(_PORTS)
        if port not in _handed_out:
            _handed_out.add(port)
            with contextlib.suppress(OSError), socket.socket() as probe:
                probe.bind((HOST, port))
                return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def hang_up(sock):
    """Closing alone does not wake a thread that is reading from the socket."""
    with contextlib.suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)


class Server:
    """Calls `serve` in a thread for each connection. After `stop`, `start` listens on the same port again."""

    host = HOST

    def __init__(self, port=None):
        self.port = port or free_port()
        self.connections = 0  # Accepted so far. They are numbered from 1.
        self._numbers = itertools.count(1)
        self._open = set()
        self._acceptor = None
        self._stopping = threading.Event()

    def serve(self, sock, number):
        raise NotImplementedError

    @property
    def open_connections(self):
        return len(self._open)

    def start(self):
        self._stopping.clear()
        listener = socket.create_server((HOST, self.port), backlog=256)
        self._acceptor = threading.Thread(target=self._accept, args=(listener,), daemon=True)
        self._acceptor.start()
        return self

    def stop(self):
        if self._acceptor:
            self._stopping.set()
            is_listening(self.port)  # A connection is the one portable way to wake accept().
            self._acceptor.join()
            self._acceptor = None
        self.drop_connections()

    def drop_connections(self):
        """Cut every open connection without a word, as a server does to idle clients."""
        for sock in self._open.copy():
            hang_up(sock)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def _accept(self, listener):
        with listener:
            while True:
                sock, _ = listener.accept()
                if self._stopping.is_set():
                    sock.close()
                    return
                self.connections = next(self._numbers)
                self._open.add(sock)
                threading.Thread(target=self._run, args=(sock, self.connections), daemon=True).start()

    def _run(self, sock, number):
        # TLS takes over the socket that it wraps, so `serve` gets a duplicate and this one can still cut the line.
        with sock, contextlib.suppress(OSError), sock.dup() as duplicate:
            duplicate.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                self.serve(duplicate, number)
            finally:
                hang_up(sock)
                self._open.discard(sock)
