"""Whether the store is in trouble, for the log, for `/readyz`, and for a drain that must not wait for ever."""

import logging
import math
import threading
from dataclasses import dataclass

from cloudmail.clock import Clock
from cloudmail.errors import ConfigurationError, StoreError

logger = logging.getLogger("cloudmail")

STORE_ERRORS = (StoreError, ConfigurationError)
"""Errors that count as a store outage. A newer schema is one of them."""

_FORGOTTEN_AFTER = 30


@dataclass(frozen=True)
class Trouble:
    error: Exception
    since: float
    last_seen: float

    def lasted(self, counting_from: float) -> float:
        return self.last_seen - max(self.since, counting_from)


class StoreHealth:
    """Kinds of call are followed apart, because Azure's queues can be up while its table or blobs are down."""

    def __init__(self, visibility_timeout: float, clock: Clock) -> None:
        self._clock = clock
        self.leases_may_have_lapsed = threading.Event()
        """Set when the store has answered nothing for longer than a lease is sure to last."""
        self._safe_silence = visibility_timeout / 2
        self._troubles: dict[str, Trouble] = {}
        self._answered_at = -math.inf
        self._silent_since = math.inf
        self._lock = threading.Lock()

    @property
    def has_ever_answered(self) -> bool:
        return self._answered_at > -math.inf

    @property
    def is_silent(self) -> bool:
        return self._silent_since < math.inf

    def failed(self, activity: str, error: Exception, started_at: float) -> None:
        self.unanswered(started_at)
        with self._lock:
            self._forget_old()
            if not self._troubles:
                logger.warning("the store is unavailable, and the dispatcher keeps trying: %s", error)
            since = self._troubles[activity].since if activity in self._troubles else started_at
            self._troubles[activity] = Trouble(error, since, self._clock.monotonic())

    def worked(self, activity: str) -> None:
        self.answered()
        self.ended(activity)

    def ended(self, activity: str) -> None:
        if activity in self._troubles:
            with self._lock:
                if self._troubles.pop(activity, None) and not self._troubles:
                    logger.info("the store works again")

    def unanswered(self, asked_at: float) -> None:
        with self._lock:
            self._silent_since = min(self._silent_since, max(asked_at, self._answered_at))
            self._weigh_silence()

    def answered(self) -> None:
        with self._lock:
            self._weigh_silence()
            self._answered_at, self._silent_since = self._clock.monotonic(), math.inf

    def worst(self, since: float = -math.inf) -> Trouble | None:
        """Return the longest of the troubles that have shown themselves after `since`."""
        with self._lock:
            self._forget_old()
            recent = (trouble for trouble in self._troubles.values() if trouble.last_seen >= since)
            return max(recent, key=lambda trouble: trouble.lasted(since), default=None)

    def _weigh_silence(self) -> None:
        if self.has_ever_answered and self._clock.monotonic() - self._silent_since > self._safe_silence:
            self.leases_may_have_lapsed.set()

    def _forget_old(self) -> None:
        horizon = self._clock.monotonic() - _FORGOTTEN_AFTER
        self._troubles = {name: trouble for name, trouble in self._troubles.items() if trouble.last_seen > horizon}
