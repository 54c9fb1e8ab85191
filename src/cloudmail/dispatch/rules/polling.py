"""When each priority is next asked for mail. It holds no lock and reads no clock."""

import math
from collections.abc import Collection

from cloudmail.model.header import PRIORITIES, Priority

PEEK_INTERVAL = 0.05
"""Where the store can tell cheaply what is due, new mail waits half of this on average."""

_AFTER_AN_ERROR = 1.0
_BUSY = 0.05
_HIGH_WHILE_OTHERS_ARE_BUSY = 0.25
# On Azure each poll is a billed request. These make 10,080 an hour, which leaves room for the relays' documents.
_IDLE: dict[Priority, float] = {"high": 1.0, "normal": 1.0, "low": 1.25}


class PollSchedule:
    """Follows the store's peek if it has one. Otherwise a lane waits a tenth of the time since its last mail."""

    def __init__(self, now: float, safety_net: float) -> None:
        self.peek_at = now
        self._safety_net = safety_net
        self._has_peek = False
        self._polled_at = dict.fromkeys(PRIORITIES, -math.inf)
        self._mail_at = dict.fromkeys(PRIORITIES, now)
        self._failing: set[Priority] = set()

    def poll_at(self, priority: Priority) -> float:
        polled_at = self._polled_at[priority]
        if priority in self._failing:
            return polled_at + _AFTER_AN_ERROR
        if self._has_peek:
            return polled_at + self._safety_net
        interval = (polled_at - self._mail_at[priority]) / 10
        if priority == "high":
            interval = min(interval, max((polled_at - max(self._mail_at.values())) / 10, _HIGH_WHILE_OTHERS_ARE_BUSY))
        return polled_at + min(max(interval, _BUSY), _IDLE[priority])

    def peeked(self, due: Collection[Priority] | None, now: float) -> None:
        """Note where mail is due. None means that the store could not tell."""
        self._has_peek = due is not None
        self.peek_at = now + (PEEK_INTERVAL if self._has_peek else _AFTER_AN_ERROR)
        for priority in set(due or ()) - self._failing:
            self._polled_at[priority] = -math.inf

    def polled(self, priority: Priority, now: float, *, found_mail: bool, expects_more: bool) -> None:
        self._failing.discard(priority)
        self._polled_at[priority] = -math.inf if expects_more else now
        if found_mail:
            self._mail_at[priority] = now

    def failed(self, priority: Priority, now: float) -> None:
        self._failing.add(priority)
        self._polled_at[priority] = now
