"""The addresses that a relay has just said do not exist, on their way to the suppression list."""

import threading
from collections.abc import Iterable

from cloudmail.dispatch.clock import Clock
from cloudmail.features import suppressions
from cloudmail.stores.base import Documents

_MOST_WAITING = 100_000  # While the list is full, they would pile up.


class BouncedAddresses:
    """Any thread adds to it. They are stored a few seconds later and together, so a run of them slows no mail."""

    def __init__(self, store: Documents, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self._waiting: set[str] = set()
        self._lock = threading.Lock()

    def add(self, addresses: Iterable[str]) -> None:
        with self._lock:
            if len(self._waiting) < _MOST_WAITING:
                self._waiting.update(addresses)

    def flush(self) -> None:
        with self._lock:
            addresses = set(self._waiting)
        suppressions.add(self._store, addresses, "bounced", self._clock.time())
        with self._lock:
            self._waiting -= addresses
