"""The small chores of every worker, on a thread of their own: reporting itself, suppressing and indexing."""

import logging
import math
import os
import secrets
import socket
from collections import Counter
from collections.abc import Callable
from importlib import metadata

from cloudmail.dispatch.bodies import Bodies
from cloudmail.dispatch.bounced import BouncedAddresses
from cloudmail.dispatch.clock import Clock
from cloudmail.dispatch.gates import Gates
from cloudmail.dispatch.report import Reporter
from cloudmail.dispatch.router import Router
from cloudmail.dispatch.shutdown import Shutdown
from cloudmail.dispatch.store_health import STORE_ERRORS
from cloudmail.features import queues, workers
from cloudmail.model.causes import without_addresses
from cloudmail.stores.base import Store

logger = logging.getLogger("cloudmail")

_TICK = 5.0
_INDEXING_IN_A_TICK = 1.0


class Upkeep:
    """A chore that fails is left for the next tick, since the threads that send mail report an outage."""

    def __init__(
        self,
        store: Store,
        router: Router,
        gates: Gates,
        bodies: Bodies,
        bounced: BouncedAddresses,
        reporter: Reporter,
        clock: Clock,
    ) -> None:
        self.worker_id = secrets.token_hex(8)
        self._store = store
        self._router = router
        self._gates = gates
        self._bodies = bodies
        self._bounced = bounced
        self._reporter = reporter
        self._clock = clock
        self._started_at = clock.time()
        self._reported_at = -math.inf
        self._were_paused: list[bool] = []
        self._counted = reporter.counts()
        self._has_reported = False
        self._writes = 0

    def run(self, shutdown: Shutdown) -> None:
        self._try(self._report_if_due)
        while not shutdown.ends_within(_TICK):
            self._try(self._report_if_due, self._wake, self._bounced.flush, self._wipe, self._index)

    def finish(self) -> None:
        self._try(self._add_counts, self._sign_off, self._wake, self._bounced.flush, self._wipe, self._index)

    def _try(self, *chores: Callable[[], None]) -> None:
        for chore in chores:
            try:
                chore()
            except STORE_ERRORS as error:
                logger.debug("a chore is deferred: %s", error)
                return

    def _report_if_due(self) -> None:
        now, wall = self._clock.monotonic(), self._clock.time()
        pauses = [(route.profile.name, route.why_paused(wall)) for route in self._router.routes]
        are_paused = [reason is not None for _, reason in pauses]
        if now - self._reported_at < workers.REPORT_EVERY and are_paused == self._were_paused:
            return
        self._reported_at, self._were_paused = now, are_paused
        relays = tuple(workers.RelayReport(name, reason and without_addresses(reason)) for name, reason in pauses)
        version = metadata.version("cloudmail")
        heartbeat = workers.Heartbeat(socket.gethostname(), os.getpid(), version, self._started_at, wall, relays)
        workers.beat(self._store.documents, self._store.queue, self.worker_id, heartbeat)
        if not self._has_reported:
            self._has_reported = True
            queues.register(self._store)
        self._add_counts()

    def _add_counts(self) -> None:
        total = self._reporter.counts()
        if new := Counter(total - self._counted):
            hour, write_id = self._clock.time() // workers.HOUR * workers.HOUR, f"{self.worker_id}.{self._writes}"
            workers.add_counts(self._store.documents, self._store.queue, hour, new, write_id)
            self._counted, self._writes = total, self._writes + 1

    def _sign_off(self) -> None:
        if self._has_reported:
            workers.sign_off(self._store.documents, self._store.queue, self.worker_id)

    def _wake(self) -> None:
        for campaign in list(self._gates.resumed):
            self._gates.resumed.discard(campaign)  # First, so that a resume during the wake gets a wake of its own.
            try:
                self._store.members.wake(campaign)
            except STORE_ERRORS:
                self._gates.resumed.add(campaign)
                raise

    def _wipe(self) -> None:
        if self._bodies.has_erased:
            self._bodies.has_erased = False
            self._store.wipe_free_space()

    def _index(self) -> None:
        """Take a fifth of the time at most. Lookups read what is left from the outbox itself."""
        until = self._clock.monotonic() + _INDEXING_IN_A_TICK
        for _ in self._store.index_new():
            if self._clock.monotonic() > until:
                break
