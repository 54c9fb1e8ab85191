"""Keeping each limited relay supplied with tokens from the store."""

import logging

from cloudmail.dispatch.clock import Clock
from cloudmail.dispatch.limiter import Limiter, Need
from cloudmail.dispatch.route import Route
from cloudmail.dispatch.router import Router
from cloudmail.dispatch.scheduler import Scheduler
from cloudmail.dispatch.store_health import STORE_ERRORS, StoreHealth
from cloudmail.stores.base import Documents

logger = logging.getLogger("cloudmail")


class LimitSync:
    """One thread at a time runs it."""

    def __init__(
        self, documents: Documents, router: Router, scheduler: Scheduler, health: StoreHealth, clock: Clock
    ) -> None:
        self._documents = documents
        self._scheduler = scheduler
        self._health = health
        self._clock = clock
        self._limiters = {route: route.limiter for route in router.routes if route.limiter}
        self._used_up: set[Route] = set()

    def sync_if_due(self) -> None:
        for route, limiter in self._limiters.items():
            if not limiter.is_sync_due(self._clock.time()):
                continue
            began_at = self._clock.monotonic()
            try:
                self._sync(limiter, [route.need_of(mail) for mail in self._scheduler.waiting()])
            except STORE_ERRORS as error:
                self._health.failed("limits", error, began_at)
                return
            self._health.ended("limits")
            self._announce(route, limiter)
            self._scheduler.look_again()

    def give_back(self) -> None:
        for limiter in self._limiters.values():
            try:
                self._sync(limiter, [])
            except STORE_ERRORS as error:
                logger.info("unused quota was not given back: %s", error)

    def _sync(self, limiter: Limiter, waiting: list[Need]) -> None:
        with self._scheduler.frozen():  # No start may lie between its check for tokens and its use of them.
            unused = limiter.withdraw_quota()
        limiter.sync(self._documents, waiting, unused, self._clock.time())

    def _announce(self, route: Route, limiter: Limiter) -> None:
        wait = limiter.quota_wait(Need(1, is_low=True), self._clock.time())
        if wait and route not in self._used_up:
            self._used_up.add(route)
            logger.warning(
                "relay %s is near its quota of %d: low mail waits, and other mail will once the rest is used",
                route.profile.name,
                limiter.limits.quota,
            )
        elif route in self._used_up and limiter.used(self._clock.time()) < limiter.limits.quota_for(is_low=True) / 2:
            self._used_up.remove(route)
