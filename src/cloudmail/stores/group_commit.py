"""Many threads' writes in one commit."""

import threading
import time
from collections.abc import Callable, Sequence
from copy import copy
from typing import Generic, TypeVar

from cloudmail.errors import StoreError

Write = TypeVar("Write")
Result = TypeVar("Result")


class _Ticket(Generic[Write, Result]):
    def __init__(self, write: Write) -> None:
        self.write = write
        self.result: list[Result] = []
        self.error: BaseException | None = None
        self.turn = threading.Lock()
        self.turn.acquire()


class GroupCommit(Generic[Write, Result]):
    """Writes that arrive during a commit share the next one.

    Every thread waits for its own write, so a crash finds at most one accepted and unrecorded mail in each.
    Left alone, the threads settle into two groups that take turns. With `linger`, a commit waits up to that many
    seconds for both, which halves the commits.
    """

    def __init__(self, commit: Callable[[list[Write]], Sequence[Result]], limit: int, linger: float = 0) -> None:
        self._commit = commit
        self._limit = limit
        self._linger = linger
        self._expected = 0
        """How many threads were committing or in line when the last commit ended."""
        self._lock = threading.Lock()
        self._line: list[_Ticket[Write, Result]] = []

    def submit(self, write: Write) -> Result:
        ticket: _Ticket[Write, Result] = _Ticket(write)
        with self._lock:
            self._line.append(ticket)
            is_first = len(self._line) == 1
        if not is_first:
            ticket.turn.acquire()
        if not ticket.result and ticket.error is None:
            self._lead()
        if ticket.error is not None:
            # Each thread gets an error of its own, since raising one writes its traceback.
            raise copy(ticket.error) if isinstance(ticket.error, StoreError) else ticket.error
        return ticket.result[0]

    def _lead(self) -> None:
        """Commit the front of the line, wake those threads, and wake the next in line to lead."""
        until = time.monotonic() + self._linger
        while len(self._line) < min(self._expected, self._limit) and time.monotonic() < until:
            time.sleep(self._linger / 10)
        with self._lock:
            group = self._line[: self._limit]
        try:
            for ticket, result in zip(group, self._commit([ticket.write for ticket in group]), strict=True):
                ticket.result.append(result)
        except BaseException as error:
            for ticket in group:
                ticket.error = error
        with self._lock:
            self._expected = len(self._line)
            del self._line[: len(group)]
            for ticket in (*self._line[:1], *group[1:]):
                ticket.turn.release()
