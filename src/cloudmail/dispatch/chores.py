"""What a worker does beside sending mail. A chore that fails is left for the next time."""

import logging
import math
import secrets
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

from cloudmail.clock import Clock
from cloudmail.dispatch.health import STORE_ERRORS
from cloudmail.dispatch.missing_keys import MissingKeys
from cloudmail.dispatch.options import Options
from cloudmail.dispatch.orders import Orders
from cloudmail.dispatch.reminders import Reminders
from cloudmail.dispatch.report import Reporter
from cloudmail.dispatch.threads import Shutdown
from cloudmail.dispatch.vitals import Vitals, troubles_in
from cloudmail.features import queues, suppressions, workers
from cloudmail.features.maintenance import Plan, run_chores
from cloudmail.features.privacy import erasure
from cloudmail.model.tenants import Scope
from cloudmail.stores.base import Store

logger = logging.getLogger("cloudmail")

_FIRST_TURN = 10
_LONGEST_INTERVAL = 3600
_TURNS_IN_A_RETENTION = 10  # A turn that is missed then adds little to the store, whose files never shrink.
_BETWEEN_BATCHES = 0.1
_REST = 4  # Urgent chores take a quarter of the time at most.
_INDEXING_IN_A_TICK = 1.0
_MOST_BOUNCES = 100_000  # While the list is full, they would pile up.


class Housekeeping:
    """Runs the store's list of chores on a slow timer. One worker or drain at a time has the turn for its queue.

    In between it runs the urgent ones, when it knows of a body that has expired or an erasure that is unfinished.
    """

    def __init__(
        self, store: Store, options: Options, orders: Orders, reminders: Reminders, shutdown: Shutdown, clock: Clock
    ) -> None:
        self._store = store
        self._options = options
        self._orders = orders
        self._reminders = reminders
        self._shutdown = shutdown
        self._clock = clock
        self._id = secrets.token_hex(8)
        wanted = min(options.retention / _TURNS_IN_A_RETENTION, (options.keep_bodies or math.inf) / 2)
        self._interval = min(max(wanted, 1), _LONGEST_INTERVAL)
        self._noted: set[str] = set()
        self._last_erasure_at = 0.0
        self._try_again_in = options.timings.tick
        self._rested_at = 0.0

    def run(self) -> None:
        turn_at = self._clock.monotonic() + min(self._interval, _FIRST_TURN)
        while not self._shutdown.begins_within(
            min(max(turn_at - self._clock.monotonic(), 0), self._options.timings.tick)
        ):
            is_turn_due = self._clock.monotonic() >= turn_at
            try:
                if is_turn_due:
                    self._do_all()
                elif self._clock.monotonic() >= self._rested_at and self._is_reminded():
                    self._do_urgent()
            except STORE_ERRORS as error:
                logger.info("housekeeping is deferred: %s", error)
            if is_turn_due:
                turn_at = self._clock.monotonic() + self._interval

    def finish_erasures(self) -> None:
        """Finish, as the worker stops, the erasures that its last mails were holding up."""
        with suppress(*STORE_ERRORS):
            for _ in erasure.finish(self._store):
                pass

    def run_once(self, deadline: float) -> None:
        """End a drain with the urgent chores, or with all if nobody has had the turn of late."""
        try:
            self._do(deadline, only_urgent=not self._take_turn())
        except STORE_ERRORS as error:
            logger.warning("housekeeping is deferred: %s", error)

    def _do_all(self) -> None:
        if warning := self._store.maintenance.describe().warning:  # A second outbox may have come since.
            logger.warning("%s", warning)
        if self._take_turn():
            self._do(math.inf)

    def _is_reminded(self) -> bool:
        last_erasure_at = self._orders.controls.last_erasure_at
        if is_new := self._reminders.has_erased or last_erasure_at > self._last_erasure_at:
            self._last_erasure_at, self._try_again_in = last_erasure_at, self._options.timings.tick
        return self._reminders.take_due(self._clock.time()) or is_new

    def _do_urgent(self) -> None:
        """Try again, ever more slowly, for as long as something is left."""
        began_at, is_done = self._clock.monotonic(), False
        has_erased, self._reminders.has_erased = self._reminders.has_erased, False
        try:
            self._do(math.inf, only_urgent=True)
            self._reminders.has_erased |= has_erased and self._shutdown.has_begun
            is_done = not erasure.is_unfinished(self._store)
        finally:
            self._rested_at = began_at + min(_REST * (self._clock.monotonic() - began_at), self._interval)
            if not is_done:
                self._reminders.add(self._clock.time() + self._try_again_in)
                self._try_again_in = min(2 * self._try_again_in, self._interval)

    def _take_turn(self) -> bool:
        documents, queue = self._store.documents, self._store.queue
        return workers.take_housekeeping_turn(documents, queue, self._id, self._clock.time(), 1.1 * self._interval)

    def _do(self, deadline: float, *, only_urgent: bool = False) -> None:
        def outwait_leases() -> bool:
            seconds = self._options.visibility_timeout
            return self._clock.monotonic() + seconds < deadline and not self._shutdown.begins_within(seconds)

        retention, renewed_at, records, blobs = self._options.retention, self._clock.monotonic(), 0, 0
        plan = Plan(now=self._clock.time(), retention=retention, outwait_leases=outwait_leases, only_urgent=only_urgent)
        for purged in run_chores(self._store, plan):
            records, blobs = records + purged.records, blobs + purged.blobs
            if purged.note and purged.note not in self._noted:
                self._noted.add(purged.note)
                logger.info("housekeeping: %s", purged.note)
            if (now := self._clock.monotonic()) - renewed_at > self._interval / 2 and not only_urgent:
                renewed_at = now
                self._take_turn()
            pause = _BETWEEN_BATCHES if purged.records or purged.blobs else 0
            if self._shutdown.begins_within(pause) or now > deadline:
                break
        if records or blobs:
            logger.info("housekeeping deleted %d records and %d blobs", records, blobs)


class Upkeep:
    """Every few seconds, stores what only this worker knows, and indexes new mail. One thread runs it."""

    def __init__(
        self,
        store: Store,
        vitals: Vitals,
        orders: Orders,
        reporter: Reporter,
        missing_keys: MissingKeys,
        clock: Clock,
    ) -> None:
        self._store = store
        self._vitals = vitals
        self._orders = orders
        self._reporter = reporter
        self._clock = clock
        self._id = secrets.token_hex(8)
        self._reported_at = -math.inf
        self._troubles: list[bool] = []
        self._counted = reporter.counts()
        self._has_reported = False
        self._writes = 0
        self._bounced: set[tuple[str | None, str]] = set()
        self._bounced_lock = threading.Lock()
        self._steps = (missing_keys.report, self._wake, self._suppress_bounced, self._index)

    def run(self, shutdown: Shutdown, tick: float) -> None:
        self._try(self._report_if_due)
        while not shutdown.ends_within(tick):
            self._try(self._report_if_due, *self._steps)

    def finish(self) -> None:
        self._try(self._add_counts, self._sign_off, *self._steps)

    def note_bounces(self, tenant: str | None, addresses: Iterable[str]) -> None:
        """Take, from any thread, addresses that do not exist. They are stored together, so a run slows no mail."""
        with self._bounced_lock:
            if len(self._bounced) < _MOST_BOUNCES:
                self._bounced.update((tenant, address) for address in addresses)

    def _try(self, *steps: Callable[[], None]) -> None:
        try:
            for step in steps:
                step()
        except STORE_ERRORS as error:
            logger.debug("a chore is deferred: %s", error)

    def _suppress_bounced(self) -> None:
        by_tenant = defaultdict(list)
        with self._bounced_lock:
            for tenant, address in self._bounced:
                by_tenant[tenant].append(address)
        for tenant, addresses in by_tenant.items():
            suppressions.add(self._store.documents, addresses, "bounced", self._clock.time(), Scope(tenant))
            with self._bounced_lock:
                self._bounced.difference_update((tenant, address) for address in addresses)

    def _report_if_due(self) -> None:
        now, heartbeat = self._clock.monotonic(), self._vitals.heartbeat()
        if now - self._reported_at < workers.REPORT_EVERY and troubles_in(heartbeat) == self._troubles:
            return
        self._reported_at, self._troubles = now, troubles_in(heartbeat)
        workers.beat(self._store.documents, self._store.queue, self._id, heartbeat)
        if not self._has_reported:
            self._has_reported = True
            queues.register(self._store)
        self._add_counts()

    def _add_counts(self) -> None:
        total = self._reporter.counts()
        if new := Counter(total - self._counted):
            hour, write_id = self._clock.time() // workers.HOUR * workers.HOUR, f"{self._id}.{self._writes}"
            workers.add_counts(self._store.documents, self._store.queue, hour, new, write_id)
            self._counted, self._writes = total, self._writes + 1

    def _sign_off(self) -> None:
        if self._has_reported:
            workers.sign_off(self._store.documents, self._store.queue, self._id)

    def _wake(self) -> None:
        for campaign in list(self._orders.resumed):
            self._orders.resumed.discard(campaign)  # First, so that a resume during the wake gets a wake of its own.
            try:
                self._store.members.wake(campaign)
            except STORE_ERRORS:
                self._orders.resumed.add(campaign)
                raise

    def _index(self) -> None:
        """Take a fifth of the time at most. Lookups read what is left from the outbox itself."""
        until = self._clock.monotonic() + _INDEXING_IN_A_TICK
        for _ in self._store.maintenance.index_new():
            if self._clock.monotonic() > until:
                break
