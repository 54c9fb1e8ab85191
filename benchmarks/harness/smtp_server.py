"""An SMTP server that keeps nothing but who got how many bytes when, so that it costs almost nothing itself."""

import asyncio
import threading
import time
from typing import NamedTuple

_END = b"\r\n.\r\n"
_OK = b"250 OK\r\n"
_REPLIES = {
    b"EHLO": b"250-sink\r\n250-PIPELINING\r\n250-8BITMIME\r\n250 SIZE\r\n",
    b"DATA": b"354 Go on\r\n",
    b"QUIT": b"221 Bye\r\n",
}
_SILENCE = 30


class Arrival(NamedTuple):
    recipient: str
    at: float  # By the monotonic clock, which all processes of a machine share.
    size: int


class SmtpServer:
    def __init__(self, mail_delay, connection_delay):
        self.mail_delay = mail_delay
        self.connection_delay = connection_delay
        self._arrivals = []
        self._awaited = 0
        self._enough = threading.Event()
        loop = asyncio.new_event_loop()
        self._server = loop.run_until_complete(loop.create_server(lambda: _Session(self), "127.0.0.1", 0))
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def port(self):
        return self._server.sockets[0].getsockname()[1]

    def arrivals(self):
        return self._arrivals.copy()

    def wait_for(self, count):
        """False if mail stops coming before there are that many."""
        self._awaited = count
        self._enough.clear()
        while (so_far := len(self._arrivals)) < count:
            if not self._enough.wait(_SILENCE) and len(self._arrivals) == so_far:
                return False
        return True

    def accept(self, recipient, size):
        self._arrivals.append(Arrival(recipient, time.monotonic(), size))
        if len(self._arrivals) >= self._awaited:
            self._enough.set()


class _Session(asyncio.Protocol):
    def __init__(self, server):
        self._server = server
        self._rest = b""
        self._recipient = None
        self._size = None  # Of the message so far, while one is being read.

    def connection_made(self, transport):
        self._transport = transport
        _after(self._server.connection_delay, transport.write, b"220 sink\r\n")

    def data_received(self, data):
        if self._size is None:
            self._read_commands(data)
        else:
            self._read_message(data)

    def _read_commands(self, data):
        *lines, self._rest = (self._rest + data).split(b"\r\n")
        replies = []
        for line in lines:
            verb = line[:4].upper()
            if verb == b"RCPT":
                self._recipient = line[line.index(b"<") + 1 : line.index(b">")].decode()
            elif verb == b"DATA":
                self._size = 0
            replies.append(_REPLIES.get(verb, _OK))
        self._transport.write(b"".join(replies))

    def _read_message(self, data):
        """A client waits for the reply to its final dot, so the dot can only be at the end of what has come."""
        self._size += len(data)
        self._rest = (self._rest + data[-len(_END) :])[-len(_END) :]
        if self._rest == _END:
            size, self._size, self._rest = self._size, None, b""
            _after(self._server.mail_delay, self._accept, size)

    def _accept(self, size):
        self._transport.write(_OK)
        self._server.accept(self._recipient, size)


def _after(delay, action, argument):
    if delay:
        asyncio.get_running_loop().call_later(delay, action, argument)
    else:
        action(argument)
