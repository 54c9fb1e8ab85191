"""A mail in this process's hands."""

from dataclasses import dataclass

from cloudmail.dispatch import policy
from cloudmail.dispatch.clock import Clock
from cloudmail.dispatch.rounds import Round
from cloudmail.errors import LeaseLostError
from cloudmail.model.header import Header, Summary
from cloudmail.model.progress import PENDING, Progress
from cloudmail.stores.base import Lease

_NO_CALLS = Round()
_LARGEST_IN_A_BATCH = 200_000


@dataclass(eq=False)
class LeasedMail:
    """One thread at a time works on it. The lease keeper only renews it."""

    lease: Lease
    header: Header
    """As it was received, with the answers of this round so far."""
    clock: Clock
    timeout: float
    renewed_at: float
    """By the monotonic clock, and from before the store was asked, so the lease lasts at least as long as we think."""
    round: Round = _NO_CALLS
    summary: Summary | None = None
    """Once the mail is loaded. It has what the record may lack, such as a subject that was rendered only now."""
    recipients: tuple[str, ...] | None = None
    """Once it is screened or loaded."""
    screened: str | None = None
    """The revision of the rules that have been applied to it."""
    obeys_opt_outs: bool = False
    """Once it is loaded: it is a copy of a campaign's mail."""
    suppressed: str | None = None
    """Names the recipients who are on the suppression list, once the mail is loaded."""
    goes_singly: bool = False
    """A provider's batch cannot carry it, or has not taken it."""
    checked_batch: str | None = None
    """The key of its batch, once that has been found to have no outcome yet."""
    is_lost: bool = False
    is_marked_alone: bool = False
    """The store may say that it is handled alone, which counts against it unless we store otherwise."""

    @property
    def is_first_try(self) -> bool:
        return policy.is_first_try(self.header.progress)

    @property
    def may_join_a_batch(self) -> bool:
        """One that may have arrived keeps the key of its own, under which the provider drops a repeat."""
        header, progress = self.header, self.header.progress
        is_plain = not (self.goes_singly or progress.may_have_arrived or progress.batch or progress.crashes)
        return header.campaign is not None and header.size <= _LARGEST_IN_A_BATCH and is_plain

    @property
    def is_marked(self) -> bool:
        """Whether it is a campaign's, and the store may say that its relay call has begun."""
        return self.header.campaign is not None and not self.header.progress.only_held

    @property
    def domains(self) -> str:
        """Those of the recipients who have not had it, as far as they are known."""
        outcomes = zip(self.recipients or (), self.header.progress.outcomes, strict=False)
        return " ".join(sorted({each.rpartition("@")[2].lower() for each, outcome in outcomes if outcome == PENDING}))

    @property
    def is_urgent(self) -> bool:
        """Whether it is `high` mail that has met no relay before this round."""
        return self.header.priority == "high" and self.lease.header.progress.last_error is None

    @property
    def share_left(self) -> float:
        return 1 - (self.clock.monotonic() - self.renewed_at) / self.timeout

    def renew(self, progress: Progress | None = None) -> None:
        asked_at = self.clock.monotonic()
        try:
            self.lease.renew(self.timeout, progress)
        except LeaseLostError:
            self.is_lost = True
            raise
        self.renewed_at = asked_at

    def confirm(self) -> None:
        """Raise `LeaseLostError` unless the lease will last until its next renewal. Every relay call needs that."""
        if not self.is_lost and self.share_left < 1 / 3:
            self.renew()
        if self.is_lost or self.share_left <= 0:
            raise LeaseLostError
