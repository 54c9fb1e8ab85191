"""The addresses that get no mail, or no campaigns. The list is one for all queues of a store.

It is kept in 256 documents, by the start of each address's term. So a worker loads all of it in a few requests, and
after that only the parts that change.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Literal, get_args

from msgspec import Struct

from cloudmail.errors import StoreError
from cloudmail.features import controls, documents
from cloudmail.features.documents import Transaction
from cloudmail.model.progress import Time
from cloudmail.model.terms import address_term
from cloudmail.stores.base import MAX_DOCUMENT, Documents

Reason = Literal["manual", "bounced", "complained", "unsubscribed"]
REASONS: tuple[Reason, ...] = get_args(Reason)
"""Each stops at least the mail that those after it stop."""
MAX_ADDRESSES = 1_000_000

_PREFIX = "suppressed:"
_PARTS_IN_A_WRITE = 4  # An Azure transaction holds 4 MiB.
_PARTS_IN_A_READ = 32


@dataclass(frozen=True)
class Suppression:
    """`address` is in lower case, and None if the person was erased. `since` is when the earliest reason was added."""

    address: str | None
    reasons: frozenset[str]
    since: datetime


class _Entry(Struct, frozen=True, array_like=True, gc=False):
    address: str | None
    """None once the person is erased. Such an entry stays, so that no late report stores the address again."""
    reasons: dict[str, Time]

    def suppression(self, address: str | None) -> Suppression:
        return Suppression(address, frozenset(self.reasons), datetime.fromtimestamp(min(self.reasons.values()), UTC))


_Part = dict[str, _Entry]
"""By term."""
_Change = Callable[[_Entry], _Entry]


@dataclass(frozen=True)
class Blocklist:
    """A copy of the list in memory, with each address's strongest reason. A refresh gives a new one."""

    revisions: Mapping[str, str] = field(default_factory=dict)
    parts: Mapping[str, Mapping[str, Reason]] = field(default_factory=dict)

    def reason_for(self, address: str, among: Collection[Reason] = REASONS) -> Reason | None:
        term = address_term(address)
        reason = self.parts.get(_part_of(term), {}).get(term)
        return reason if reason in among else None

    def refreshed(self, store: Documents, revisions: Mapping[str, str]) -> "Blocklist":
        changed = [name for name, revision in revisions.items() if self.revisions.get(name) != revision]
        if not changed:
            return self
        found: Iterable[tuple[str, _Part]] = _read_parts(store)
        if len(changed) < _PARTS_IN_A_READ:
            found = ((name, documents.read(store, _PREFIX + name, _Part) or {}) for name in changed)
        return Blocklist(revisions, {**self.parts, **{name: _strongest_reasons(part) for name, part in found}})


def find(store: Documents, address: str) -> Suppression | None:
    entry = _entry(store, address)
    return entry.suppression(address.lower()) if entry and entry.reasons else None


def every(store: Documents) -> Iterator[Suppression]:
    entries = (entry for _, part in _read_parts(store) for entry in part.values())
    return (entry.suppression(entry.address) for entry in entries if entry.reasons)


def is_erased(store: Documents, address: str) -> bool:
    entry = _entry(store, address)
    return entry is not None and entry.address is None


def add(store: Documents, addresses: Iterable[str], reason: Reason, now: float) -> int:
    """Give each address the reason, and return how many did not have it yet."""
    by_part = defaultdict(list)
    for address in addresses:
        by_part[_part_of(address_term(address))].append(address)
    groups = list(by_part.values())

    def add_some(some: list[list[str]], transaction: Transaction) -> int:
        return sum(_change(transaction, group, _adding(reason, now)) for group in some)

    starts = range(0, len(groups), _PARTS_IN_A_WRITE)
    return sum(documents.transact(store, partial(add_some, groups[at : at + _PARTS_IN_A_WRITE])) for at in starts)


def add_within(transaction: Transaction, address: str, reason: Reason, now: float) -> None:
    _change(transaction, [address], _adding(reason, now))


def remove(store: Documents, address: str, reasons: Collection[str] | None) -> bool:
    """Take these reasons from the address, or with None all. False if it had none of them."""

    def without(entry: _Entry) -> _Entry:
        kept = {name: since for name, since in entry.reasons.items() if reasons is not None and name not in reasons}
        return _Entry(entry.address, kept)

    return bool(documents.transact(store, lambda transaction: _change(transaction, [address], without)))


def erase(store: Documents, address: str) -> None:
    """Keep only the hash of the address, with whatever reasons it has now or gains later."""
    documents.transact(
        store, lambda transaction: _change(transaction, [address], lambda old: _Entry(None, old.reasons))
    )


def _strongest_reasons(part: _Part) -> dict[str, Reason]:
    return {term: reason for reason in reversed(REASONS) for term, entry in part.items() if reason in entry.reasons}


def _adding(reason: Reason, now: float) -> _Change:
    return lambda entry: _Entry(entry.address, {reason: int(now), **entry.reasons})


def _change(transaction: Transaction, addresses: list[str], change: _Change) -> int:
    """Change the entries of addresses that share a part, and return how many differ."""
    name = _part_of(address_term(addresses[0]))
    part, changed = transaction.read(_PREFIX + name, _Part) or {}, 0
    for address in addresses:
        term, blank = address_term(address), _Entry(address.lower(), {})
        before = part.pop(term, blank)
        if (after := change(before)) != blank:
            part[term] = after
        changed += after != before
    if changed:
        transaction.write(_PREFIX + name, part)
        if len(transaction.writes[_PREFIX + name].text.encode("utf-16")) > 2 * MAX_DOCUMENT:
            raise StoreError(f"the suppression list is full: it holds about {MAX_ADDRESSES:,} addresses")
        controls.announce_suppressions(transaction, name)
    return changed


def _entry(store: Documents, address: str) -> _Entry | None:
    term = address_term(address)
    return (documents.read(store, _PREFIX + _part_of(term), _Part) or {}).get(term)


def _read_parts(store: Documents) -> Iterator[tuple[str, _Part]]:
    found = documents.read_all(store, _PREFIX, _Part, _PARTS_IN_A_READ)
    return ((key.removeprefix(_PREFIX), part) for key, part in found)


def _part_of(term: str) -> str:
    return term[:2]
