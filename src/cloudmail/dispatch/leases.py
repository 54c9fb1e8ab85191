"""The two chores that run on a timer: keeping leases alive, and purging old records."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from cloudmail.dispatch.leased import Attempt, LeasedMail
from cloudmail.dispatch.options import Options
from cloudmail.dispatch.scheduler import Scheduler
from cloudmail.dispatch.store_health import STORE_ERRORS, StoreHealth
from cloudmail.errors import LeaseLostError
from cloudmail.stores.base import Store

logger = logging.getLogger("cloudmail")

_FIRST_PURGE = 10
_PURGE_EVERY = 3600
_BETWEEN_BATCHES = 0.1


def keep_leases(
    scheduler: Scheduler,
    options: Options,
    watch: StoreHealth,
    on_hung: Callable[[Attempt], None],
    over: threading.Event,
) -> None:
    while not over.wait(min(options.visibility_timeout / 8, options.relay_timeout / 2, 1)):
        for job in scheduler.holdings()[0]:
            if job.give_up_if_overdue():
                on_hung(job)
        asked: set[LeasedMail] = set()
        while not over.is_set() and (held := _next_to_renew(scheduler, asked)):
            asked.add(held)
            asked_at = time.monotonic()
            try:
                with suppress(LeaseLostError):
                    held.renew()
                watch.answered()
            except STORE_ERRORS:
                watch.unanswered(asked_at)
                break


def _next_to_renew(scheduler: Scheduler, asked: set[LeasedMail]) -> LeasedMail | None:
    """Mail in a relay call always comes first: only there does a lapsed lease mean a second copy."""
    running, waiting = scheduler.holdings()
    due = (held for held in (*(job.held for job in running), *waiting) if held.share_left < 2 / 3)
    return next((held for held in due if not held.is_lost and held not in asked), None)


def keep_house(store: Store, options: Options, stopping: threading.Event) -> None:
    def outwait_leases() -> bool:
        return not stopping.wait(options.visibility_timeout)

    interval = min(max(options.retention / 2, 1), _PURGE_EVERY)
    wait = min(interval, _FIRST_PURGE)
    noted = set()
    while not stopping.wait(wait):
        wait = interval
        records = blobs = 0
        try:
            for purged in store.purge(options.retention, failed=False, outwait_leases=outwait_leases):
                records, blobs = records + purged.records, blobs + purged.blobs
                if purged.note and purged.note not in noted:
                    noted.add(purged.note)
                    logger.info("housekeeping: %s", purged.note)
                if stopping.wait(_BETWEEN_BATCHES):
                    break
        except STORE_ERRORS as error:
            logger.info("housekeeping is put off: %s", error)
        if records or blobs:
            logger.info("housekeeping deleted %d records and %d blobs", records, blobs)
