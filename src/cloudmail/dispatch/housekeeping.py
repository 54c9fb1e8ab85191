"""The chores on a slow timer, which one worker at a time does for its queue: deleting whatever is past its time."""

import logging
import time
from dataclasses import dataclass, field
from itertools import chain

from cloudmail.dispatch.options import Options
from cloudmail.dispatch.shutdown import Shutdown
from cloudmail.dispatch.store_health import STORE_ERRORS
from cloudmail.features import events, workers
from cloudmail.features.campaigns import cleanup
from cloudmail.features.links import cleanup as links
from cloudmail.features.retirement import retire_rules
from cloudmail.stores.base import Purged, Store

logger = logging.getLogger("cloudmail")

_FIRST_PURGE = 10
_PURGE_EVERY = 3600
_BETWEEN_BATCHES = 0.1


@dataclass
class Housekeeping:
    store: Store
    options: Options
    worker_id: str
    shutdown: Shutdown
    _noted: set[str] = field(default_factory=set)

    @property
    def _interval(self) -> float:
        return min(max(min(self.options.retention, self.options.keep_bodies or _PURGE_EVERY * 2) / 2, 1), _PURGE_EVERY)

    def run(self) -> None:
        wait = min(self._interval, _FIRST_PURGE)
        while not self.shutdown.begins_within(wait):
            wait = self._interval
            try:
                if warning := self.store.describe().warning:  # A sender may have made a second outbox since the start.
                    logger.warning("%s", warning)
                if self._take_turn():
                    self._purge()
                    self._forget_documents()
            except STORE_ERRORS as error:
                logger.info("housekeeping is deferred: %s", error)

    def _take_turn(self) -> bool:
        documents, queue = self.store.documents, self.store.queue
        return workers.take_housekeeping_turn(documents, queue, self.worker_id, time.time(), 1.1 * self._interval)

    def _purge(self) -> None:
        def outwait_leases() -> bool:
            return not self.shutdown.begins_within(self.options.visibility_timeout)

        bodies = (Purged(blobs=count) for count in self.store.contents.delete_expired(time.time()))
        old = self.store.purge(self.options.retention, failed=False, outwait_leases=outwait_leases)
        their_events = (Purged() for _ in events.purge(self.store, time.time() - self.options.retention))
        records = blobs = 0
        renewed_at = time.monotonic()
        for purged in chain(bodies, old, their_events):
            records, blobs = records + purged.records, blobs + purged.blobs
            if purged.note and purged.note not in self._noted:
                self._noted.add(purged.note)
                logger.info("housekeeping: %s", purged.note)
            if time.monotonic() - renewed_at > self._interval / 2:
                renewed_at = time.monotonic()
                self._take_turn()
            if self.shutdown.begins_within(_BETWEEN_BATCHES):
                break
        if not self.shutdown.has_begun:
            blobs += links.clean_up(self.store, time.time(), retention=self.options.retention)
        if records or blobs:
            logger.info("housekeeping deleted %d records and %d blobs", records, blobs)

    def _forget_documents(self) -> None:
        workers.forget_old(self.store.documents, self.store.queue, time.time())
        retire_rules(self.store, time.time())
        cleanup.clean_up(self.store, time.time())
