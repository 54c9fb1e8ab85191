"""Deleting the linked files that no mail needs any more."""

import logging
import math
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

import msgspec
from msgspec import structs

from cloudmail.errors import CloudMailError
from cloudmail.features import controls, workers
from cloudmail.features.campaigns import registry
from cloudmail.features.files import storage
from cloudmail.features.files.downloads import is_within_expiry, needs_file
from cloudmail.features.files.storage import Claim
from cloudmail.model.erasure import Erasure
from cloudmail.model.progress import SENT
from cloudmail.model.record import FINAL, MailRecord, MailState, summary_of
from cloudmail.settings import DAY
from cloudmail.stores.base import Store

logger = logging.getLogger("cloudmail")

_SENDER_LIVES = DAY
"""A sender that has stored a file, and not its mail by then, has died."""
_ERASED = "erased"
"""A fingerprint that no record has."""


def clean_up(
    store: Store, now: float, *, mail_id: str | None = None, dropped: Collection[str] = (), retention: float = math.inf
) -> int:
    """Look at the files of one mail or of all, and return how many were deleted.

    `dropped` names claims whose mail, if it has no record, will never get one. `retention` is the worker's.
    """
    judge, contents, deleted = _Judge(store, now), store.contents, 0
    for file, names in storage.claim_names(contents).items():
        if mail_id is not None and not any(storage.is_of(name, mail_id) for name in names):
            continue
        claims = {name: claim for name in names if (claim := storage.read_claim(contents, name))}
        lapsed = [name for name, claim in claims.items() if not judge.holds(claim, is_dropped=name in dropped)]
        # A resend or a new run of a campaign may have claimed it meanwhile.
        if lapsed == names == storage.claim_names(contents, file).get(file):
            storage.delete_chunks(contents, claims[names[0]].link)
            deleted += 1
        elif any(claim.link.expiry > retention for claim in claims.values()):
            _warn_of_short_retention()
        for name in lapsed:
            contents.delete(name)
    return deleted


def try_to_clean_up(store: Store, *, mail_id: str | None = None, dropped: Collection[str] = ()) -> None:
    """Clean up where a fault must not spoil what was done. The links are dead already, so the files can wait."""
    try:
        clean_up(store, time.time(), mail_id=mail_id, dropped=dropped)
    except CloudMailError as error:
        logger.debug("linked files are left for housekeeping: %s", error)


def cancel(store: Store, mail_id: str, *, frees_key: bool = False) -> bool:
    """Cancel the mail, and delete its files. Those are named first, since a new mail may then take its id."""
    claims: list[str] = []
    with suppress(CloudMailError):
        claims = [name for name in _all_claims(store) if storage.is_of(name, mail_id)]
    is_cancelled = store.records.cancel(mail_id, frees_key=frees_key)
    if is_cancelled and claims:
        try_to_clean_up(store, mail_id=mail_id, dropped=claims)
    return is_cancelled


def before_erasing(store: Store, record: MailRecord, erasure: Erasure) -> None:
    """End the mail's links, unless the erasure was waiting for it to go to its other recipients."""
    if record.state not in FINAL:
        return
    ended_at = record.finished_at.timestamp() if record.finished_at else math.inf
    later = Erasure({term: at for term, at in erasure.asked_at.items() if at > ended_at})
    is_spared = record.state is MailState.SENT and not later.concerns(0, summary_of(record), record.last_error)
    for name in (each for each in _all_claims(store) if storage.is_of(each, record.id)):
        if (claim := storage.read_claim(store.contents, name)) and claim.fingerprint != _ERASED:
            changed = structs.replace(claim, fingerprint="" if is_spared else _ERASED)
            storage.write(store.contents, name, msgspec.json.encode(changed))


def claims_with_records(store: Store) -> set[str]:
    claims = ((name, storage.read_claim(store.contents, name)) for name in _all_claims(store))
    return {name for name, claim in claims if claim and _record_of(store, claim)}


def _record_of(store: Store, claim: Claim) -> MailRecord | None:
    """Find the claim's record. A cancelled one with its id may be that of an earlier mail with the same key."""
    record = store.records.get(claim.mail_id)
    if record and record.state in (MailState.CANCELLED, MailState.EXPIRED) and record.campaign is None:
        return record if abs(record.created_at.timestamp() - claim.created_at) < 1e-4 else None
    return record


def _all_claims(store: Store) -> list[str]:
    return [name for names in storage.claim_names(store.contents).values() for name in names]


@cache
def _warn_of_short_retention() -> None:
    logger.warning(
        "download links will stop working early, when their records are purged: raise --retention to link_expiry"
    )


@dataclass
class _Judge:
    store: Store
    now: float

    def holds(self, claim: Claim, *, is_dropped: bool) -> bool:
        if claim.campaign is not None:
            return self._is_needed_by(claim.campaign, claim)
        if record := _record_of(self.store, claim):
            return needs_file(record, claim.fingerprint, claim.link, self.now)
        return not is_dropped and self._may_yet_get_a_record(claim)

    def _is_needed_by(self, campaign: str, claim: Claim) -> bool:
        entry = registry.find(self.store, campaign)
        if entry and entry.is_queueing and self.now - entry.active_at < _SENDER_LIVES:
            return True
        return any(
            is_within_expiry(
                each.state,
                SENT in each.progress.outcomes or each.progress.may_have_arrived,
                each.finished_at,
                claim.link,
                self.now,
            )
            for each in self.store.members.of(campaign)
        )

    def _may_yet_get_a_record(self, claim: Claim) -> bool:
        """Where a mail has none until a worker sees it, age alone proves nothing: workers may have been off."""
        if self.now - claim.created_at < _SENDER_LIVES:
            return True
        if not self._has_unrecorded_mail:
            return False
        return self.now - claim.due_at < controls.SEEN_WITHIN or not self._is_served

    @cached_property
    def _has_unrecorded_mail(self) -> bool:
        return bool(self.store.records.count_unrecorded())

    @cached_property
    def _is_served(self) -> bool:
        alive = workers.alive(self.store.documents, self.store.queue, time.time())
        return bool(alive) and controls.has_caught_up(self.store)
