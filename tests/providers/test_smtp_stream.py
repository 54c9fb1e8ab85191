"""A stage's time-out may be longer or shorter than the one that the socket was given."""

import socket
import threading

import pytest

from cloudmail.providers.smtp.connection import Stream


@pytest.fixture
def pair():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        yield ours, theirs


def test_a_read_and_a_write_outlast_the_sockets_own_time_out(pair):
    stream, theirs, data, got = Stream(pair[0], 0.01), pair[1], bytes(range(256)) * 10_000, []
    stream.timeout = 60

    def answer():
        with theirs.makefile("rb") as file:
            got.append(file.read(len(data)))
        threading.Timer(0.1, theirs.sendall, [b"250"]).start()

    threading.Timer(0.1, answer).start()
    stream.write_all(data)
    assert (stream.read(3), got) == (b"250", [data])


@pytest.mark.parametrize("first", [0.01, 0.05, 3600])
def test_silence_ends_in_a_time_out(pair, first):
    stream = Stream(pair[0], first)
    stream.timeout = 0.05
    with pytest.raises(TimeoutError):
        stream.read(1)
