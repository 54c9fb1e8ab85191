"""A message as it goes out. Attachments are encoded a piece at a time, so no whole second copy is ever held."""

import struct
from binascii import b2a_base64
from collections.abc import Iterator
from dataclasses import dataclass
from email.utils import formatdate

_LINE_BYTES = 57
_LINES = 2048
_BLOCK = _LINE_BYTES * _LINES
_split_block = struct.Struct("76s" * _LINES).unpack


@dataclass(frozen=True, slots=True)
class Stamp:
    """What `send()` fixes, so that every attempt writes the same bytes."""

    message_id: str
    date: float
    boundary: str

    @property
    def date_text(self) -> str:
        return formatdate(self.date, usegmt=True).replace("GMT", "+0000")


@dataclass(frozen=True, slots=True, repr=False)
class Base64:
    data: bytes

    def __len__(self) -> int:
        characters = (len(self.data) + 2) // 3 * 4
        return characters + (characters + 75) // 76 * 2

    def __iter__(self) -> Iterator[bytes]:
        view = memoryview(self.data)
        for start in range(0, len(view), _BLOCK):
            text = b2a_base64(view[start : start + _BLOCK], newline=False)
            if len(text) == 76 * _LINES:
                yield b"\r\n".join((*_split_block(text), b""))
            else:
                yield b"".join(text[at : at + 76] + b"\r\n" for at in range(0, len(text), 76))


@dataclass(frozen=True, slots=True, repr=False)
class Wire:
    """Iterating gives the message in pieces. A piece that starts with a dot starts a line, and the last ends one."""

    pieces: list[bytes | Base64]

    @property
    def size(self) -> int:
        return sum(map(len, self.pieces))

    @property
    def is_ascii(self) -> bool:
        return all(isinstance(piece, Base64) or piece.isascii() for piece in self.pieces)

    @property
    def has_utf8_headers(self) -> bool:
        """Whether the header section goes beyond ASCII in the one way that SMTPUTF8 allows."""
        head = b""
        for piece in self:
            head += piece
            if b"\r\n\r\n" in head:
                break
        head = head_of(head)
        return not head.isascii() and head.decode(errors="ignore").encode() == head

    def __iter__(self) -> Iterator[bytes]:
        for piece in self.pieces:
            if isinstance(piece, Base64):
                yield from piece
            else:
                yield from _at_line_ends(piece)

    def __bytes__(self) -> bytes:
        return b"".join(self)


def head_of(data: bytes) -> bytes:
    """A message's header section, with the line end of its last header."""
    if data.startswith(b"\r\n"):
        return b""
    end = data.find(b"\r\n\r\n")
    return data if end < 0 else data[: end + 2]


def to_crlf(data: bytes) -> bytes:
    """End every line with CRLF. A lone CR counts as a line end, since some servers read it as one."""
    pairs = data.count(b"\r\n")
    if pairs == data.count(b"\n") == data.count(b"\r"):
        return data
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\n", b"\r\n")


def _at_line_ends(data: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(data):
        end = data.find(b"\n", start + _BLOCK) + 1 or len(data)
        yield data[start:end]
        start = end
