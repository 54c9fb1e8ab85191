"""Pausing, resuming and cancelling a campaign, and telling how far it has got."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby, islice
from typing import Literal

from msgspec import structs

from cloudmail.errors import ConfigurationError
from cloudmail.features import controls, events
from cloudmail.features.campaigns import registry
from cloudmail.features.controls import CampaignControl
from cloudmail.model.campaign import MAX_GENERATIONS, Member, generation_of, id_prefix, person_of
from cloudmail.model.events import EVENT_KINDS
from cloudmail.model.record import FINAL, MailState
from cloudmail.stores.base import Members, Store

_CANCELS_AT_ONCE = 100
_SENDER_LIVES = 30
_RATE_WINDOW = 120


@dataclass(frozen=True)
class Campaign:
    """`total` counts each address once. `counts` has them by their latest mail's state, and by each kind of event."""

    name: str
    state: Literal["running", "paused", "cancelled", "finished"]
    total: int
    counts: Mapping[str, int]
    created_at: datetime
    rate: float = 0
    """The mails that were sent or failed in each second, over the last two minutes."""


def require_known(store: Store, name: str) -> None:
    """Refuse an order for a campaign whose name looks mistyped, since it would stop nothing."""
    if registry.find(store, name) is None and name not in controls.read_campaign_controls(store):
        raise ConfigurationError(f"queue {store.queue} has no campaign {name!r}: `cloudmail campaigns` lists them")


def pause(store: Store, name: str, now: float) -> None:
    controls.change_campaign_control(
        store, name, lambda control: structs.replace(control, paused_at=control.paused_at or now)
    )
    store.members.park(name)


def resume(store: Store, name: str) -> None:
    controls.change_campaign_control(store, name, lambda control: structs.replace(control, paused_at=None))
    store.members.wake(name)


def cancel(store: Store, name: str) -> int:
    """Close the generation for good, and return how many mails that stops. Workers cancel those that they hold."""
    entry = registry.find(store, name)
    if entry is not None and entry.generation + 1 >= MAX_GENERATIONS:
        raise ConfigurationError(f"the campaign {name} has been cancelled too often: pause it, and use another name")
    next_generation = 0 if entry is None else entry.generation + 1
    controls.change_campaign_control(
        store, name, lambda control: CampaignControl(generation=max(control.generation, next_generation))
    )
    count = cancel_before(store.members, name, next_generation)
    store.members.wake(name)  # Those that may have arrived, for a worker to end.
    return count


def cancel_before(members: Members, name: str, generation: int) -> int:
    count = 0

    def cancellable() -> Iterator[str]:
        nonlocal count
        for member in members.of(name):
            if generation_of(member.id) < generation:
                count += member.can_be_cancelled or (member.state not in FINAL and member.progress.batch is None)
                yield from [member.id] * member.can_be_cancelled

    mail_ids = cancellable()
    while some := list(islice(mail_ids, _CANCELS_AT_ONCE)):
        members.cancel(some)
    return count


def describe(store: Store, entry: registry.Entry, now: float) -> Campaign:
    """Read every record of the campaign."""
    states, first, last, generation = Counter[MailState](), entry.active_at, entry.created_at, 0
    recent, began_at = 0, now
    for member in _latest(store.members.of(entry.name)):
        states[member.state] += 1
        if member.finished_at and member.state in (MailState.SENT, MailState.FAILED):
            recent += member.finished_at > now - _RATE_WINDOW
            began_at = min(began_at, member.finished_at)
        first, last = min(first, member.created_at), max(last, member.created_at)
        generation = max(generation, generation_of(member.id))
    kinds = events.mails_by_kind(store, id_prefix(store.queue, entry.name), first, last)
    counts = {state.value: states[state] for state in MailState} | {kind: kinds[kind] for kind in EVENT_KINDS}
    control = controls.read_campaign_controls(store).get(entry.name, CampaignControl())
    state: Literal["running", "paused", "cancelled", "finished"] = "finished" if states.keys() <= FINAL else "running"
    if control.paused_at is not None:
        state = "paused"
    elif entry.is_queueing and entry.generation == control.generation and now - entry.active_at < _SENDER_LIVES:
        state = "running"
    elif control.generation > generation:
        state = "cancelled"
    rate = recent / min(max(now - began_at, 1), _RATE_WINDOW)
    return Campaign(entry.name, state, states.total(), counts, datetime.fromtimestamp(entry.created_at, UTC), rate)


def _latest(members: Iterable[Member]) -> Iterator[Member]:
    for _, of_one_address in groupby(members, key=lambda member: person_of(member.id)):
        *_, latest = of_one_address
        yield latest
