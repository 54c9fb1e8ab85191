"""From a batch of queue messages to the leases worth handing out: claimed, due, and no duplicates."""

import logging
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache, partial

from cloudmail.errors import LeaseLostError, NewerFormatError, SingleMailError, StoreError
from cloudmail.stores.azure import rules
from cloudmail.stores.azure.bundle import PARKED_FOR, Bundle, MemberLease
from cloudmail.stores.azure.lease import AzureLease
from cloudmail.stores.azure.ledger import Entry
from cloudmail.stores.azure.queues import MAX_BATCH, PROBE, Queue
from cloudmail.stores.azure.resources import Resources
from cloudmail.stores.base import Received

logger = logging.getLogger("cloudmail")

_WAIT_FOR_LEDGER = 1


def receive(
    resources: Resources, queue: Queue, limit: int, seconds: float, screen_before: float, paused: Collection[str]
) -> Received:
    asked = 1 if queue.has_bundles else min(limit, MAX_BATCH)
    hidden_until = time.monotonic() + seconds
    messages = queue.receive(asked, seconds)
    leases = []
    for message in messages:
        try:
            if message.text != PROBE:  # It expires by itself.
                leases.append(AzureLease(resources, queue, message, hidden_until))
        except NewerFormatError as error:
            _warn_once(str(error))

    errors: list[Exception] = []
    if not resources.has_table:
        leases = _without_ledger_mail(queue, leases)
    bundles = [
        Bundle(resources, queue, each.message, each.ticket, hidden_until) for each in leases if each.ticket.members
    ]
    members = _open(bundles, limit, paused, errors)
    queue.has_bundles = bool(members)
    singles = [lease for lease in leases if not lease.ticket.members]
    due = _due(resources, singles, seconds, screen_before, paused, errors)
    return Received([*due, *members], is_full=len(messages) >= asked, error=errors[0] if errors else None)


def _without_ledger_mail(queue: Queue, leases: list[AzureLease]) -> list[AzureLease]:
    """Leave the mail that has the ledger as it is, hidden until its time-out ends."""
    if any(lease.ticket.ledger for lease in leases):
        _warn_once(f"mail that has the ledger stays in queue {queue.name}, for a worker that uses the table")
    return [lease for lease in leases if not lease.ticket.ledger]


def _open(bundles: list[Bundle], limit: int, paused: Collection[str], errors: list[Exception]) -> list[MemberLease]:
    """Open bundles until there are enough mails, and leave the rest to other workers."""
    members: list[MemberLease] = []
    try:
        for bundle in bundles:
            with suppress(LeaseLostError, SingleMailError):
                if len(members) < limit or bundle.campaign in paused:
                    members += bundle.open(is_paused=bundle.campaign in paused)
                else:
                    bundle.hide(0)
    except StoreError as error:
        errors.append(error)
    return members


def _due(
    resources: Resources,
    leases: list[AzureLease],
    seconds: float,
    screen_before: float,
    paused: Collection[str],
    errors: list[Exception],
) -> list[AzureLease]:
    now = resources.clock()
    for lease in leases:
        lease.is_early = (lease.header.send_at or 0) > now and _is_before(lease, screen_before)
    claims = dict(_claim(resources, [lease for lease in leases if lease.ticket.ledger], now, screen_before, errors))
    due, chores = [], []
    for lease in leases:
        claim = claims.get(lease)
        if lease.ticket.ledger and claim is None:
            chores.append(partial(lease.put_back, lease.header.progress, _WAIT_FOR_LEDGER))
        elif isinstance(claim, SingleMailError):
            _warn_once(f"{lease.header.id} stays queued: {claim}")
            chores.append(partial(lease.put_back, lease.header.progress, max(seconds, _WAIT_FOR_LEDGER)))
        elif claim is not None and not lease.adopt(claim):
            chores.append(partial(lease.clean_up))
        elif lease.header.campaign in paused and lease.header.progress.batch is None:  # One that was retried by hand.
            chores.append(partial(lease.release, lease.header.progress, PARKED_FOR))
        elif (wait := (lease.header.send_at or 0) - now) > 0 and not lease.is_early:
            chores.append(partial(lease.put_back, lease.header.progress, wait))  # At most 7 days, then another hop.
        else:
            due.append(lease)
    try:
        for chore in chores:
            with suppress(LeaseLostError, SingleMailError):
                chore()
    except StoreError as error:
        errors.append(error)  # The rest come back when their time-outs end.
    return due


def _claim(
    resources: Resources, leases: list[AzureLease], now: float, screen_before: float, errors: list[Exception]
) -> Iterator[tuple[AzureLease, Entry | SingleMailError]]:
    """Insert the rows of all new mail in one transaction, and settle the rest one by one."""
    ledger = resources.ledger
    wanted: dict[AzureLease, Entry] = {}
    # Summaries in blobs come last, so that an outage of the blob service holds up no other mail.
    try:
        for lease in sorted(leases, key=lambda lease: lease.ticket.blob is not None):
            try:
                wanted[lease] = lease.new_entry(is_due=lease.is_early or (lease.header.send_at or 0) <= now)
            except SingleMailError as error:
                yield lease, error
    except StoreError as error:
        errors.append(error)
    try:
        first_of_id = {lease.header.id: lease for lease in reversed(leases) if lease.is_new and lease in wanted}
        resources.index.add([wanted[lease].row for lease in first_of_id.values()])
        inserted = ledger.write_all([wanted[lease] for lease in first_of_id.values()])
        for lease, result in zip(first_of_id.values(), inserted, strict=True):
            if result is not None:
                del wanted[lease]
                yield lease, result
        for lease, mine in wanted.items():
            mail_id = lease.header.id
            claim = partial(
                rules.claim, mine=mine.row, stored_at=lease.stored_at, may_be_erased=_is_before(lease, screen_before)
            )
            try:
                known = ledger.get(mail_id)
                if known is None or known.row.owner is None or known.row.freed_at is not None:
                    resources.index.add([claim(known.row if known else None)])
                if entry := ledger.change(mail_id, known, claim):
                    if known and known.row.freed_at is not None and entry.row.freed_at is None:
                        resources.index.remove_terms([known.row], keeping=entry.row)
                    yield lease, entry
            except SingleMailError as error:
                yield lease, error
    except StoreError as error:
        errors.append(error)


def _is_before(lease: AzureLease, rule_at: float) -> bool:
    """A cancel rule is timed by the store's clock, and an erasure by the caller's."""
    return min(lease.stored_at, lease.header.queued_at) < rule_at


@lru_cache(maxsize=1000)
def _warn_once(text: str) -> None:
    logger.warning("%s", text)
