"""Receiving mail from the store, and giving back what will not be started."""

import math
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from cloudmail.dispatch.leased import LeasedMail
from cloudmail.dispatch.options import Options
from cloudmail.dispatch.scheduler import Scheduler
from cloudmail.dispatch.store_health import STORE_ERRORS, StoreHealth
from cloudmail.errors import LeaseLostError, StoreError
from cloudmail.model.header import PRIORITIES, Priority
from cloudmail.stores.base import Store

_BUSY_POLL = 0.05
_IDLE_POLL = 1.0
_TO_THE_BACK = 1.0  # A delay that puts mail behind the rest, so that the next probes are of other mail.
_GRACE = 5.0  # Longer than a store call that began in an outage takes to give up and be made again.


@dataclass
class _Timer:
    due_at: float = 0
    interval: float = _BUSY_POLL

    def set(self, *, found_mail: bool, expects_more: bool) -> None:
        self.interval = _BUSY_POLL if found_mail else min(2 * self.interval, _IDLE_POLL)
        self.due_at = 0 if expects_more else time.monotonic() + self.interval


class Intake:
    def __init__(
        self,
        store: Store,
        options: Options,
        scheduler: Scheduler,
        watch: StoreHealth,
        stopping: threading.Event,
    ) -> None:
        self.drains: set[object] = set()
        """One token for each drain that waits for `quiet_at`."""
        self.quiet_at = -math.inf
        """When a round last began that found nothing held and nothing due."""
        self.heartbeat = time.monotonic()
        self._store = store
        self._options = options
        self._scheduler = scheduler
        self._watch = watch
        self._stopping = stopping
        self._timers = {priority: _Timer() for priority in PRIORITIES}

    def run(self) -> None:
        while not self._stopping.is_set():
            self.heartbeat = time.monotonic()
            self._scheduler.wants_mail.clear()
            self.give_back(self._scheduler.surplus(), _TO_THE_BACK)
            self._scheduler.wants_mail.wait(self._round())
        self.give_back(self._scheduler.evict(), 0)

    def give_back(self, mails: Iterable[LeasedMail], delay: float) -> None:
        with suppress(*STORE_ERRORS):  # What cannot be given back returns when its lease ends.
            for held in mails:
                with suppress(LeaseLostError):
                    held.lease.release(held.header.progress, delay)

    def _round(self) -> float:
        """Poll each lane that has room and whose time has come. Returns how long to sleep."""
        began_at = time.monotonic()
        is_quiet = is_last_look = bool(self.drains) and self._scheduler.is_empty
        sleep = _IDLE_POLL / 4
        for priority, timer in self._timers.items():
            self._let_outcomes_in_first()
            wanted = 0 if self._stopping.is_set() else self._scheduler.wanted(priority)
            if wanted > 0 and (timer.due_at <= time.monotonic() or (is_last_look and not self._watch.is_silent)):
                is_quiet &= self._poll(priority, wanted, timer)
            else:
                is_quiet = False
            if wanted > 0:
                sleep = min(sleep, timer.due_at - time.monotonic())
        if is_quiet:
            self.quiet_at = began_at
        return max(sleep, 0)

    def _poll(self, priority: Priority, limit: int, timer: _Timer) -> bool:
        """True if the lane is known to have nothing more that is due."""
        timeout, asked_at = self._options.visibility_timeout, time.monotonic()
        try:
            batch = self._store.receive(priority, limit, timeout)
        except STORE_ERRORS as error:
            self._watch.failed(f"receive {priority}", error, asked_at)
            timer.set(found_mail=False, expects_more=False)
            return False
        except Exception as error:  # A drain must not wait for ever on a fault that nobody foresaw.
            self._watch.failed(f"receive {priority}", StoreError(f"it raised {type(error).__name__}"), asked_at)
            raise
        self._scheduler.add([LeasedMail(lease, lease.header, timeout, asked_at) for lease in batch.leases])
        self._watch.worked(f"receive {priority}")
        if batch.error is not None:
            self._watch.failed("claim", batch.error, asked_at)
        elif batch.leases:
            self._watch.worked("claim")
        timer.set(found_mail=bool(batch.leases), expects_more=batch.is_full and batch.error is None)
        return not batch.leases and not batch.is_full

    def _let_outcomes_in_first(self) -> None:
        """Leases lapse in a long outage. Other dispatchers get a moment to record that mail before we take it."""
        if self._watch.is_silent:
            self._watch.unanswered(time.monotonic())
        while self._watch.leases_may_have_lapsed.is_set() and not self._stopping.is_set():
            self.heartbeat = asked_at = time.monotonic()
            try:
                self._store.ping()
            except STORE_ERRORS as error:
                self._watch.failed("receive normal", error, asked_at)
                self._stopping.wait(_IDLE_POLL)
            else:
                self._watch.answered()
                self._watch.leases_may_have_lapsed.clear()
                self._stopping.wait(_GRACE)
