"""What becomes of a mail, as pure functions of the mail, the relay's answer and the clock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cloudmail.dispatch.answers import Answer, Kind
from cloudmail.dispatch.options import Options
from cloudmail.model.header import Header
from cloudmail.model.progress import PENDING, REFUSED, SENT, Progress
from cloudmail.model.record import MailState
from cloudmail.relays.base import RelayResult
from cloudmail.scrub import scrub

CRASHES_BEFORE_ALONE = 3
DEATHS_ALONE = 2
_LONGEST_DELAY = 3600


@dataclass(frozen=True)
class Decision:
    """An ending, or `PENDING` with the delay before the next try."""

    state: MailState
    progress: Progress
    delay: float = 0


def must_go_alone(progress: Progress) -> bool:
    """A crash takes a whole batch with it, and only one mail in that batch can be the cause."""
    return progress.crashes >= CRASHES_BEFORE_ALONE


def without_a_relay(header: Header, now: float) -> Decision | None:
    progress = header.progress
    if progress.is_delivered:
        return Decision(MailState.SENT, progress)
    if header.expires_at is not None and now >= header.expires_at:
        return Decision(MailState.EXPIRED, progress)
    if progress.alone >= DEATHS_ALONE:
        return set_aside(
            progress, "the dispatcher crashed again and again with this mail, twice while handling it alone"
        )
    return None


def set_aside(progress: Progress, reason: str) -> Decision:
    return Decision(MailState.FAILED, progress.but(last_error=reason))


def answered(progress: Progress, recipients: Sequence[str], result: RelayResult) -> Progress:
    """Everyone who was owed the mail has it now, but for those whom the relay names."""
    refused, deferred = _by_lower_case(result.refused), _by_lower_case(result.deferred)
    outcomes, reasons = [], []
    for address, outcome in zip(recipients, progress.outcomes, strict=True):
        key = address.lower()
        if outcome == PENDING:
            outcome = PENDING if key in deferred else REFUSED if key in refused else SENT
            if outcome != SENT:
                reasons.append(f"{address}: {deferred.get(key, refused.get(key))}")
        outcomes.append(outcome)
    return progress.but(
        outcomes="".join(outcomes),
        last_error=scrub("; ".join(reasons)) if reasons else progress.last_error,
        provider_id=result.provider_id or progress.provider_id,
        unavailable_at=None,
    )


def has_new_acceptance(header: Header, progress: Progress) -> bool:
    return progress.outcomes.count(SENT) > header.progress.outcomes.count(SENT)


def turned_down(progress: Progress, answer: Answer, now: float) -> Progress:
    is_rebuff = answer.kind is Kind.UNAVAILABLE and answer.retry_after is None
    return progress.but(
        last_error=answer.reason,
        may_have_arrived=progress.may_have_arrived or answer.may_have_arrived,
        unavailable_at=now if is_rebuff else None,
    )


def failed_for_good(progress: Progress) -> Decision:
    return Decision(MailState.FAILED, _spent(progress))


def after_attempt(header: Header, progress: Progress, options: Options, now: float, jitter: float) -> Decision:
    """Spend an attempt. `jitter` is from -1 to 1."""
    progress = _spent(progress)
    if progress.is_delivered:
        return Decision(MailState.SENT, progress)
    if PENDING not in progress.outcomes or progress.attempts >= options.max_attempts:
        return Decision(MailState.FAILED, progress)
    return later(header, progress, backoff(progress.attempts, options.retry_delay) * (1 + jitter / 5), now)


def later(header: Header, progress: Progress, delay: float, now: float) -> Decision:
    """A mail comes back no later than its expiry, so that its record ends on time."""
    if header.expires_at is not None:
        delay = min(delay, max(header.expires_at - now, 0))
    return Decision(MailState.PENDING, progress, delay)


def backoff(attempts: int, first_delay: float) -> float:
    """By default 10 s, 20 s, 40 s … 43 minutes, then an hour each: 21 hours over 30 attempts."""
    return min(first_delay * 2.0 ** min(attempts - 1, 64), max(first_delay, _LONGEST_DELAY))


def _spent(progress: Progress) -> Progress:
    """The relay call returned, which also clears the mail of having caused any crash."""
    return progress.but(attempts=progress.attempts + 1, crashes=0, alone=0)


def _by_lower_case(reasons: Mapping[str, str]) -> dict[str, str]:
    return {address.lower(): reason for address, reason in reasons.items()}
