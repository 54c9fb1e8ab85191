"""Sharing the evidence against each relay through the store, so that it outlives a process and serves all workers."""

import logging
import math
from hashlib import sha256

from cloudmail.dispatch.clock import Clock
from cloudmail.dispatch.route import Route
from cloudmail.dispatch.router import Router
from cloudmail.dispatch.store_health import STORE_ERRORS
from cloudmail.dispatch.suspicion import Suspicion
from cloudmail.features import documents
from cloudmail.stores.base import Documents

logger = logging.getLogger("cloudmail")

_WHILE_BUSY = 2.0
_WHILE_IDLE = 60.0
_BUSY_FOR = 10.0


class SuspicionSync:
    """Reads one document for each relay. While no relay has refused a first try, it writes nothing."""

    def __init__(self, store: Documents, queue: str, router: Router, clock: Clock) -> None:
        self._documents = store
        self._router = router
        self._clock = clock
        self._keys = {route: _key(queue, route, router.routes) for route in router.routes}
        self._synced_at = -math.inf
        self._not_before = -math.inf

    def sync_if_due(self) -> None:
        now = self._clock.monotonic()
        is_busy = now - self._router.used_at < _BUSY_FOR
        if now >= self._not_before and now - self._synced_at >= (_WHILE_BUSY if is_busy else _WHILE_IDLE):
            self.sync()

    def sync(self) -> None:
        """Merge what is stored with what this process knows."""
        began_at = self._clock.monotonic()
        try:
            for route, key in self._keys.items():
                self._sync(route, key)
        except STORE_ERRORS as error:
            logger.debug("the state of the relays was not shared: %s", error)
            now = self._clock.monotonic()
            self._not_before = now + _WHILE_BUSY + 4 * (now - began_at)  # Waiting for a dead table holds up mail.
            return
        self._synced_at = began_at

    def _sync(self, route: Route, key: str) -> None:
        def change(stored: Suspicion | None) -> Suspicion | None:
            merged = self._router.merge(route, stored or Suspicion())
            return merged if merged.first_tries or (stored and stored.first_tries) else stored

        documents.update(self._documents, key, Suspicion, change)


def _key(queue: str, route: Route, routes: list[Route]) -> str:
    """Name the relay's document, whatever its position. Two relays that declare one account go by their order."""
    account = route.profile.account
    twins_before = sum(other.profile.account == account for other in routes[: route.position])
    digest = sha256(f"{account} {twins_before}".encode(errors="replace")).hexdigest()
    return f"relay:{queue}:{digest[:16]}"
