"""Whether the store is in trouble, for the log, for `/readyz`, and for a drain that must not wait for ever."""

import logging
import threading
import time
from dataclasses import dataclass

logger = logging.getLogger("cloudmail")

_FORGOTTEN_AFTER = 30


@dataclass
class Trouble:
    error: Exception
    since: float
    last_seen: float

    @property
    def duration(self) -> float:
        return self.last_seen - self.since


class StoreWatch:
    """Kinds of call are followed apart, because Azure's queues can be up while its table or blobs are down."""

    def __init__(self) -> None:
        self._troubles: dict[str, Trouble] = {}
        self._lock = threading.Lock()

    def failed(self, activity: str, error: Exception, started_at: float) -> None:
        with self._lock:
            self._forget_old()
            if not self._troubles:
                logger.warning("the store is unavailable, and the dispatcher keeps trying: %s", error)
            trouble = self._troubles.setdefault(activity, Trouble(error, started_at, started_at))
            trouble.error, trouble.last_seen = error, time.monotonic()

    def worked(self, activity: str) -> None:
        if activity in self._troubles:
            with self._lock:
                if self._troubles.pop(activity, None) and not self._troubles:
                    logger.info("the store works again")

    def worst(self) -> Trouble | None:
        with self._lock:
            self._forget_old()
            return max(self._troubles.values(), key=lambda trouble: trouble.duration, default=None)

    def _forget_old(self) -> None:
        horizon = time.monotonic() - _FORGOTTEN_AFTER
        self._troubles = {name: trouble for name, trouble in self._troubles.items() if trouble.last_seen > horizon}
