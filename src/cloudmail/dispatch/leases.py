"""The mail in this process's hands, and keeping its leases alive."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from cloudmail.clock import Clock
from cloudmail.dispatch.health import STORE_ERRORS, StoreHealth
from cloudmail.dispatch.rules import policy
from cloudmail.dispatch.rules.failover import Failover
from cloudmail.dispatch.threads import Shutdown
from cloudmail.errors import LeaseLostError, SingleMailError
from cloudmail.model.header import Header, Summary
from cloudmail.model.notifications import Refusal
from cloudmail.model.progress import PENDING, Progress
from cloudmail.stores.base import Lease

_NO_CALLS = Failover()
_LARGEST_IN_A_BATCH = 200_000


@dataclass(eq=False)
class LeasedMail:
    """One thread at a time works on it. The lease keeper only renews it."""

    lease: Lease
    header: Header
    """As it was received, with the answers of its failover so far."""
    clock: Clock
    timeout: float
    renewed_at: float
    """By the monotonic clock, and from before the store was asked, so the lease lasts at least as long as we think."""
    failover: Failover = _NO_CALLS
    summary: Summary | None = None
    """Once the mail is loaded. It has what the record may lack, such as a subject that was rendered only now."""
    recipients: tuple[str, ...] | None = None
    """Once it is screened or loaded."""
    screened: str | None = None
    """The revision of the rules that have been applied to it."""
    obeys_opt_outs: bool = False
    """Once it is loaded: it is a campaign's or a topic's, or a copy of such a mail."""
    suppressed: str | None = None
    """Names the recipients who are on the suppression list, once the mail is loaded."""
    refusals: dict[int, Refusal] = field(default_factory=dict)
    """By position, the recipients who were refused for good or found suppressed under this lease."""
    names_an_erased_person: bool = False
    """Once it is screened."""
    has_own_relay: bool = False
    """It waits for its tenant's, and not for the default ones."""
    routed_until: float = math.inf
    """By the monotonic clock, when what was said of its tenant's relays is too old to act on."""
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
        is_plain = not (self.failover.takes_no_batch or progress.is_in_doubt or progress.crashes)
        return header.campaign is not None and header.size <= _LARGEST_IN_A_BATCH and is_plain

    @property
    def is_being_erased(self) -> bool:
        return self.names_an_erased_person or self.header.progress.erased is not None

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
        """Whether it is `high` mail that has met no relay before this failover."""
        return self.header.priority == "high" and self.lease.header.progress.last_error is None

    @property
    def share_left(self) -> float:
        return 1 - (self.clock.monotonic() - self.renewed_at) / self.timeout

    def update(self, progress: Progress) -> None:
        self.header = self.header.with_progress(progress)

    def renew(self) -> None:
        asked_at = self.clock.monotonic()
        try:
            self.lease.renew(self.timeout)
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


def renew_due(held: Callable[[], Iterable[LeasedMail]], health: StoreHealth, shutdown: Shutdown) -> None:
    """Renew each lease that has run for a third of its time, always the first in `held` next."""
    asked: set[LeasedMail] = set()

    def next_due() -> LeasedMail | None:
        return next((mail for mail in held() if mail.share_left < 2 / 3 and not (mail.is_lost or mail in asked)), None)

    while not shutdown.is_over and (mail := next_due()):
        asked.add(mail)
        asked_at = mail.clock.monotonic()
        try:
            with suppress(LeaseLostError, SingleMailError):
                mail.renew()
            health.answered()
        except STORE_ERRORS:
            health.unanswered(asked_at)
            return
