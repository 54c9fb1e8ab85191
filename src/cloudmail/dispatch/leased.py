"""A mail in this process's hands."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cloudmail.dispatch.router import Call, Route
from cloudmail.errors import LeaseLostError
from cloudmail.model.header import Header
from cloudmail.model.progress import Progress
from cloudmail.stores.base import Lease


@dataclass(eq=False)
class LeasedMail:
    lease: Lease
    header: Header
    timeout: float
    renewed_at: float
    """By the monotonic clock, and from before the store was asked, so the lease lasts at least as long as we think."""
    is_lost: bool = False
    tried: list[Route] = field(default_factory=list)

    @property
    def has_failed(self) -> bool:
        return self.header.progress.last_error is not None

    @property
    def share_left(self) -> float:
        return 1 - (time.monotonic() - self.renewed_at) / self.timeout

    def renew(self, progress: Progress | None = None) -> None:
        asked_at = time.monotonic()
        try:
            self.lease.renew(self.timeout, progress)
        except LeaseLostError:
            self.is_lost = True
            raise
        self.renewed_at = asked_at

    def confirm(self) -> None:
        """No relay call starts on a lease that has run out, or that would before it could be renewed."""
        if not self.is_lost and self.share_left < 1 / 3:
            self.renew()
        if self.is_lost or self.share_left <= 0:
            raise LeaseLostError


@dataclass(eq=False)
class Attempt:
    """A mail that a thread is working on. It has no `call` if it needs no relay, or once the call is over."""

    held: LeasedMail
    call: Call | None
    is_alone: bool = False
    needs_memory: bool = True
    goes_again: bool = False
    """The mail is to be tried again at once, on another relay or after a short wait."""
    is_hung: bool = False
    """Its relay call was given up, and another thread has taken the job over."""
    _deadline: float = math.inf
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def time_limit(self, seconds: float) -> Iterator[None]:
        """Once this block has ended, `is_hung` no longer changes."""
        self._deadline = time.monotonic() + seconds
        try:
            yield
        finally:
            with self._lock:
                self._deadline = math.inf

    def give_up_if_overdue(self) -> bool:
        """True once at most."""
        with self._lock:
            if self.is_hung or time.monotonic() <= self._deadline:
                return False
            self.is_hung = True
            return True
