"""Deleting the linked files that no mail needs any more."""

import logging
import time
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from cloudmail.errors import CloudMailError
from cloudmail.features import controls, workers
from cloudmail.features.campaigns import registry
from cloudmail.features.links import files
from cloudmail.features.links.downloads import is_within_expiry, needs_file
from cloudmail.features.links.files import Claim
from cloudmail.model.progress import SENT
from cloudmail.settings import DAY
from cloudmail.stores.base import Store

logger = logging.getLogger("cloudmail")

_SENDER_LIVES = DAY
"""A sender that has stored a file, and not its mail by then, has died."""


def clean_up(store: Store, now: float, *, file_prefix: str = "", purged: Collection[str] = ()) -> int:
    """Return how many files were deleted. `purged` are ids that had a record a moment ago."""
    judge, contents, deleted = _Judge(store, now, purged), store.contents, 0
    for file, names in files.claim_names(contents, file_prefix).items():
        claims = ((name, files.read_claim(contents, name)) for name in names)
        lapsed = {name: claim for name, claim in claims if claim and not judge.holds(claim)}
        # A resend or a new run of a campaign may have claimed it meanwhile.
        if list(lapsed) == names == files.claim_names(contents, file).get(file):
            files.delete_chunks(contents, lapsed[names[0]].link)
            deleted += 1
        for name in lapsed:
            contents.delete(name)
    return deleted


def cancel(store: Store, mail_id: str) -> bool:
    """Cancel the mail, and delete its files."""
    if is_cancelled := store.cancel(mail_id):
        try_to_clean_up(store, mail_id)
    return is_cancelled


def try_to_clean_up(store: Store, file_prefix: str = "") -> None:
    """Clean up where a fault must not spoil what was done. The links are dead already, so the files can wait."""
    try:
        clean_up(store, time.time(), file_prefix=file_prefix)
    except CloudMailError as error:
        logger.debug("linked files are left for housekeeping: %s", error)


def recorded_owners(store: Store) -> set[str]:
    """Give the ids of the mails that claim a file and have a record."""
    names = (name for names in files.claim_names(store.contents).values() for name in names)
    claims = filter(None, (files.read_claim(store.contents, name) for name in names))
    return {claim.mail_id for claim in claims if store.status(claim.mail_id)}


@dataclass
class _Judge:
    store: Store
    now: float
    purged: Collection[str]

    def holds(self, claim: Claim) -> bool:
        if claim.campaign is not None:
            return self._is_needed_by(claim.campaign, claim)
        if record := self.store.status(claim.mail_id):
            return needs_file(record, claim.fingerprint, claim.link, self.now)
        return claim.mail_id not in self.purged and self._may_yet_get_a_record(claim)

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
        if self.store.records_all_waiting_mail or self._is_empty:
            return False
        return self.now - claim.due_at < controls.SEEN_WITHIN or not self._is_served

    @cached_property
    def _is_empty(self) -> bool:
        return not any(self.store.backlog().waiting.values())

    @cached_property
    def _is_served(self) -> bool:
        return bool(workers.alive(self.store.documents, self.store.queue, time.time())) and controls.has_caught_up(
            self.store
        )
