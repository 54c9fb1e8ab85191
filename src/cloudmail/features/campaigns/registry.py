"""The document that says a campaign exists. How far it has got is only ever read from its mails' records."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from cloudmail.features import documents
from cloudmail.model.campaign import id_prefix
from cloudmail.model.progress import Count, Time
from cloudmail.stores.base import Store


class Entry(Struct, frozen=True, omit_defaults=True):
    name: str
    created_at: Time
    active_at: Time
    """When a sender last queued for it."""
    is_queueing: bool = False
    """Unless its sender has died since."""
    round: Count = 0
    """The latest that a sender has begun."""
    files: tuple[str, ...] = ()
    """The names of its shared attachments in the store's contents."""
    sees_purges: bool = False
    """Every purge of its records has left a note. One of format 2, before migration 7, left none."""


def find(store: Store, name: str) -> Entry | None:
    return documents.read(store.documents, _key(store, name), Entry)


def every(store: Store) -> Iterator[Entry]:
    return (entry for _, entry in documents.read_all(store.documents, f"campaign:{store.queue}:", Entry))


def newest_first(store: Store) -> list[Entry]:
    return sorted(every(store), key=lambda entry: entry.created_at, reverse=True)


def delete(store: Store, name: str) -> None:
    store.documents.delete([_key(store, name)])


def update(store: Store, name: str, change: Callable[[Entry | None], Entry | None]) -> Entry | None:
    return documents.update(store.documents, _key(store, name), Entry, change)


def _key(store: Store, name: str) -> str:
    return f"campaign:{store.queue}:{id_prefix(store.queue, name)}"
