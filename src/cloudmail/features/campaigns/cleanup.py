"""Deleting a campaign's shared files once no mail needs them, and its name once it has no record left."""

from msgspec import structs

from cloudmail.features import controls
from cloudmail.features.campaigns import batches, registry
from cloudmail.features.controls import CampaignGate
from cloudmail.model.campaign import id_prefix
from cloudmail.model.record import ERASED
from cloudmail.stores.base import Store

_IDLE = 3600
"""A sender that is alive checks in far more often."""


def clean_up(store: Store, now: float) -> None:
    batches.forget_old(store, now)
    for entry in list(registry.every(store)):
        if now - entry.active_at < _IDLE:
            continue
        if entry.files and not _needs_files(store, entry.name):
            _delete_files(store, entry)
        elif next(store.members.of(entry.name), None) is None and registry.find(store, entry.name) == entry:
            controls.change_campaign_gate(store, entry.name, lambda gate: CampaignGate(gate.paused_at))
            registry.delete(store, entry.name)


def _needs_files(store: Store, name: str) -> bool:
    """They stay while a mail waits, has failed or is kept."""
    if any(member.state not in ERASED for member in store.members.of(name)):
        return True
    return any(kept.startswith(id_prefix(store.queue, name)) for kept in store.contents.ids())


def _delete_files(store: Store, entry: registry.Entry) -> None:
    """A new run stores files of its own, which stay on the list."""

    def without_them(stored: registry.Entry | None) -> registry.Entry | None:
        return stored and structs.replace(stored, files=tuple(each for each in stored.files if each not in entry.files))

    if registry.find(store, entry.name) == entry:
        for name in entry.files:
            store.contents.delete(name)
        registry.update(store, entry.name, without_them)
