"""The two chores that run on a timer: keeping leases alive, and purging old records."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from cloudmail.dispatch.held import Job
from cloudmail.dispatch.options import Options
from cloudmail.dispatch.scheduler import Scheduler
from cloudmail.errors import ConfigurationError, LeaseLostError, StoreError
from cloudmail.stores.base import Store

logger = logging.getLogger("cloudmail")

_FIRST_PURGE = 10
_PURGE_EVERY = 3600
_BETWEEN_BATCHES = 0.1


def keep_leases(scheduler: Scheduler, options: Options, on_hung: Callable[[Job], None], over: threading.Event) -> None:
    while not over.wait(min(options.visibility_timeout / 8, options.relay_timeout / 2, 1)):
        running, waiting = scheduler.holdings()
        for job in running:
            if time.monotonic() > job.hung_at and job.take_answer():
                on_hung(job)
        # Mail in a relay call comes first: only there does a lapsed lease mean a second copy.
        with suppress(StoreError):  # The intake reports the outage.
            for held in (*(job.held for job in running), *waiting):
                if held.share_left < 2 / 3 and not held.is_lost and not over.is_set():
                    with suppress(LeaseLostError):
                        held.renew()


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
        except (StoreError, ConfigurationError) as error:
            logger.info("housekeeping is put off: %s", error)
        if records or blobs:
            logger.info("housekeeping deleted %d records and %d blobs", records, blobs)
