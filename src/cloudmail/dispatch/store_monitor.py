"""What health checks and metrics ask the store. It is asked only when they are, so nobody watching costs nothing."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Generic, TypeVar

from cloudmail.dispatch.store_health import StoreHealth
from cloudmail.errors import CloudMailError
from cloudmail.features import events
from cloudmail.model.events import EventKind
from cloudmail.stores.base import Backlog, Store

T = TypeVar("T")

_FRESH_FOR = 2
_WAIT_FOR_STORE = 2


class StoreMonitor:
    """Joins what the dispatcher's own calls have met with a probe, since an idle worker writes nothing."""

    def __init__(self, store: Store, health: StoreHealth) -> None:
        def probe() -> bool:
            store.probe()
            return True

        self._health = health
        self._probe = _Question(probe)
        self._backlog = _Question(store.backlog)
        self._event_totals = _Question(partial(events.totals, store))

    def is_up(self) -> bool:
        return self._health.has_ever_answered and not self._health.worst() and bool(self._probe.answer())

    def backlog(self) -> Backlog | None:
        return self._backlog.answer()

    def event_totals(self) -> Mapping[EventKind, int]:
        return self._event_totals.answer() or {}


class _Question(Generic[T]):
    """A call to the store whose answer is kept for a moment. It is None after an error."""

    def __init__(self, ask: Callable[[], T]) -> None:
        self._ask = ask
        self._answer: T | None = None
        self._asked_at = -math.inf
        self._asking: threading.Thread | None = None
        self._lock = threading.Lock()  # Guards the two above.

    def answer(self) -> T | None:
        """A scrape must answer during an outage too, so a slow store is left to finish in the background."""
        with self._lock:
            if not (self._asking and self._asking.is_alive()) and time.monotonic() - self._asked_at >= _FRESH_FOR:
                self._asked_at = time.monotonic()
                self._asking = threading.Thread(target=self._run, name="cloudmail-metrics", daemon=True)
                self._asking.start()
            asking = self._asking
        if asking:
            asking.join(_WAIT_FOR_STORE)
        return self._answer

    def _run(self) -> None:
        try:
            self._answer = self._ask()
        except CloudMailError:
            self._answer = None
