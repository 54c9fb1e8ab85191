"""The mails in files, Maildirs and mboxes. Nothing here changes or locks them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from cloudmail.bounces.parts import MAX_BYTES, READ_BYTES, TOO_LARGE


@dataclass(frozen=True)
class Fetched:
    """The start of one mail, or the `problem` that kept it from being read."""

    name: str
    data: bytes = b""
    problem: str | None = None


def in_path(path: Path) -> Iterator[Fetched]:
    """Yield the mails of a file, or of every file below a folder."""
    for file in _files(path) if path.is_dir() else [path]:
        if isinstance(file, Fetched):
            yield file
            continue
        try:
            with file.open("rb") as stream:
                yield from in_stream(str(file), stream)
        except OSError as error:
            yield Fetched(str(file), problem=error.strerror)


def in_stream(name: str, stream: BinaryIO) -> Iterator[Fetched]:
    """Yield one mail, or each of an mbox. `mailbox.mbox` takes no pipe, and would hold a huge mail whole."""
    first = stream.readline(READ_BYTES)
    if first.startswith(b"From "):
        yield from _in_mbox(name, chain([first], iter(partial(stream.readline, READ_BYTES), b"")))
        return
    start = first + stream.read(READ_BYTES)
    yield _checked(name, start, len(start) + len(stream.read(MAX_BYTES)))


def _in_mbox(name: str, lines: Iterator[bytes]) -> Iterator[Fetched]:
    """A mail starts at a `From ` line that has a time and follows an empty line."""
    start, size, number, previous = bytearray(), 0, 0, b""
    for line in lines:
        if line.startswith(b"From ") and (not number or (not previous.strip() and b":" in line)):
            if number:
                yield _checked(f"{name}, mail {number}", bytes(start), size)
            start, size, number = bytearray(), 0, number + 1
        else:
            start += line if size < READ_BYTES else b""
            size += len(line)
        previous = line
    yield _checked(name if number == 1 else f"{name}, mail {number}", bytes(start), size)


def _checked(name: str, start: bytes, size: int) -> Fetched:
    return Fetched(name, problem=TOO_LARGE) if size > MAX_BYTES else Fetched(name, start)


def _files(folder: Path) -> Iterator[Path | Fetched]:
    """Beside a Maildir's `cur` and `new` lie the server's own files, and in `tmp` mail that is half written."""
    errors: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=errors.append):
        is_maildir = "cur" in folders or "new" in folders
        folders[:] = sorted(name for name in folders if not (is_maildir and name == "tmp"))
        paths = (Path(parent, name) for name in sorted(files) if not is_maildir and not name.startswith("."))
        yield from (path for path in paths if path.is_file())
    yield from (Fetched(error.filename, problem=error.strerror) for error in errors)
