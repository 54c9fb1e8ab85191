"""The queues of a store."""

from collections.abc import Iterator
from contextlib import closing, suppress

from cloudmail.errors import NotSetUpError
from cloudmail.features import workers
from cloudmail.stores.base import Store


def queue_names(store: Store) -> list[str]:
    """Name this queue, and every other that has records or has had a worker."""
    names = {store.queue, *store.queue_names()}
    with suppress(NotSetUpError):
        names |= workers.served_queues(store.documents)
    return sorted(names)


def every_queue(store: Store) -> Iterator[Store]:
    for name in queue_names(store):
        if name == store.queue:
            yield store
        else:
            with closing(store.for_queue(name)) as other:
                yield other
