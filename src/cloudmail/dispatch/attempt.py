"""A mail that a thread is working on, and the time limit on its relay call."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto

from cloudmail.dispatch.leased import LeasedMail
from cloudmail.dispatch.router import Call
from cloudmail.relays.cancellation import Cancellation

_TIME_TO_RETURN = 2.0


class Task(Enum):
    SEND = auto()
    """Relay the mail, or with no call settle or defer it."""
    SCREEN = auto()
    """Only apply the operator's rules."""
    SEND_BATCH = auto()
    CHECK_BATCH = auto()
    """Find out what came of the batch that the mail is marked with."""
    REPEAT_BATCH = auto()


class Attempt:
    """It has no `call` if the mail gets no relay now, or once the call is over."""

    def __init__(
        self, mail: LeasedMail, call: Call | None = None, task: Task = Task.SEND, *, is_alone: bool = False
    ) -> None:
        self.mail = mail
        self.call = call
        self.is_alone = is_alone
        self.task = task
        self.batch_in_hand = mail.header.progress.batch if task in (Task.CHECK_BATCH, Task.REPEAT_BATCH) else None
        self.companions: list[Attempt] = []
        """The other mails that the same thread handles, as one batch."""
        self.in_call: list[Attempt] | None = None
        """Those of a batch that its relay call is for."""
        self.successor: Attempt | None = None
        """The thread's next one, if that was taken early so that one commit records this and marks that."""
        self.is_mark_stored = False
        self.memory = 0 if call is None else mail.header.size
        self.cancellation = Cancellation()
        self.goes_again = False
        """The mail is to be tried again at once, on another relay or after a short wait."""
        self.has_timed_out = False
        self.is_abandoned = False
        """Its thread is stuck in the relay, and another has taken the attempt over."""
        self._deadline = math.inf
        self._lock = threading.Lock()  # Guards the deadline and the two flags that it sets.

    @property
    def needs_mark(self) -> bool:
        """Whether a campaign's mail is about to go by itself. One in a batch is marked with the batch's key."""
        is_called = self.task is Task.SEND and self.call is not None
        return is_called and self.mail.header.campaign is not None and not self.is_mark_stored

    @contextmanager
    def until(self, deadline: float) -> Iterator[None]:
        """Limit the block's time. Once it has ended, `has_timed_out` and `is_abandoned` no longer change."""
        self._deadline = deadline
        try:
            yield
        finally:
            with self._lock:
                self._deadline = math.inf

    def enforce_deadline(self, now: float) -> bool:
        """Interrupt a call that is overdue, and abandon one that does not return then.

        Only the call that abandons it returns True.
        """
        with self._lock:
            if self.is_abandoned or now <= self._deadline:
                return False
            if not self.has_timed_out and self.cancellation.interrupt():
                self._deadline = now + _TIME_TO_RETURN
            else:
                self.is_abandoned = True
            self.has_timed_out = True
            return self.is_abandoned
