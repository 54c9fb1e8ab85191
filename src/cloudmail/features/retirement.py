"""Deleting the cancel rules and erasures that no mail can meet any more."""

from msgspec import structs

from cloudmail.features import controls, documents
from cloudmail.features.erasure import Sweep
from cloudmail.features.queues import every_queue
from cloudmail.stores.base import Store


def retire_rules(store: Store, now: float) -> None:
    old = {
        key: rule for key, rule in controls.read_rules(store) if now - max(rule.at, rule.kept_at) > controls.SEEN_WITHIN
    }
    if (cancels := [key for key, rule in old.items() if rule.queue is not None]) and controls.has_caught_up(store):
        controls.remove_rules(store, cancels)
    erasures = {key: rule for key, rule in old.items() if rule.queue is None}
    if not erasures or not all(map(controls.has_caught_up, every_queue(store))):
        return
    sweep = Sweep(controls.erasure_of(erasures.values()))  # For what a crash has left.
    for queue in every_queue(store):
        sweep.run(queue)
    if sweep.held:
        for key, rule in erasures.items():
            documents.write(store.documents, key, structs.replace(rule, kept_at=now))
    else:
        controls.remove_rules(store, erasures)
