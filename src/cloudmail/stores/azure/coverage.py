"""Whether the index covers the ledger. A worker of the first release writes rows, and no entries for them."""

import time
from collections.abc import Iterator
from functools import partial

from cloudmail.model.ids import first_id_at
from cloudmail.stores.azure.api import TABLE, AzureApi
from cloudmail.stores.azure.table import create_table, in_range, query_pages

_KEY = "complete"
_SAMPLE = 50
_LATELY = 3600


class Coverage:
    """One row says when the whole ledger was last indexed. What was written since is checked by two samples.

    No query finds the rows that lack a property without reading them all. A worker that still runs, though, leaves
    its rows among the next ones after that time, and among those of the last hour.
    """

    def __init__(self, api: AzureApi, partition: str) -> None:
        self._api = api
        self._partition = partition

    def is_complete(self) -> bool:
        mark = self._api.read(f"read table {TABLE}", partial(self._api.clients.table.get_entity, self._partition, _KEY))
        at, last_id = (mark.get("at"), mark.get("last_id")) if mark else (None, None)
        if not isinstance(at, int | float) or not (isinstance(last_id, str) and last_id.isalnum()):
            return False
        now = time.time()
        ranges = (last_id, "~"), (first_id_at(now - _LATELY), first_id_at(now + _LATELY))
        return not any(written_at > at for first, last in ranges for written_at in self._unindexed(first, last))

    def mark_complete(self, began_at: float, last_id: str) -> None:
        """`last_id` is the latest of the ids that sort by time, after which new rows will come."""
        mark = {"PartitionKey": self._partition, "RowKey": _KEY, "at": began_at, "last_id": last_id}
        write = partial(self._api.clients.table.upsert_entity, mark)
        self._api.call(f"write table {TABLE}", write, create=partial(create_table, self._api))

    def _unindexed(self, first: str, last: str) -> Iterator[float]:
        """Yield when each sampled row was written, if that was by a release that keeps no index."""
        pages = query_pages(self._api, in_range(self._api.name, first, last), size=_SAMPLE)
        sample = next(filter(None, pages), [])
        return (row.metadata["timestamp"].timestamp() for row in sample if not row.get("indexed"))
