"""The chores on a slow timer: checking the store's set-up, and purging old records."""

import logging

from cloudmail.dispatch.options import Options
from cloudmail.dispatch.shutdown import Shutdown
from cloudmail.dispatch.store_health import STORE_ERRORS
from cloudmail.stores.base import Store

logger = logging.getLogger("cloudmail")

_FIRST_PURGE = 10
_PURGE_EVERY = 3600
_BETWEEN_BATCHES = 0.1


def keep_house(store: Store, options: Options, shutdown: Shutdown) -> None:
    def outwait_leases() -> bool:
        return not shutdown.begins_within(options.visibility_timeout)

    interval = min(max(options.retention / 2, 1), _PURGE_EVERY)
    wait = min(interval, _FIRST_PURGE)
    noted = set()
    while not shutdown.begins_within(wait):
        wait = interval
        records = blobs = 0
        try:
            if warning := store.describe().warning:  # A sender may have made a second outbox since the start.
                logger.warning("%s", warning)
            for purged in store.purge(options.retention, failed=False, outwait_leases=outwait_leases):
                records, blobs = records + purged.records, blobs + purged.blobs
                if purged.note and purged.note not in noted:
                    noted.add(purged.note)
                    logger.info("housekeeping: %s", purged.note)
                if shutdown.begins_within(_BETWEEN_BATCHES):
                    break
        except STORE_ERRORS as error:
            logger.info("housekeeping is deferred: %s", error)
        if records or blobs:
            logger.info("housekeeping deleted %d records and %d blobs", records, blobs)
