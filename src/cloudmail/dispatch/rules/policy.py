"""What becomes of a mail, as pure functions of the mail, its relay calls, and the time."""

from collections.abc import Callable, Sequence

from msgspec import Struct, structs

from cloudmail.dispatch.options import Options
from cloudmail.dispatch.rules.failover import Failover
from cloudmail.features.controls import Controls
from cloudmail.model import transitions
from cloudmail.model.header import Header, Summary
from cloudmail.model.progress import PENDING, REFUSED, SENT, Progress, Refusals
from cloudmail.model.record import MailState
from cloudmail.scrub import scrub
from cloudmail.settings import DAY

CRASHES_BEFORE_ALONE = 3
CRASHES_ALONE = 2
CRASHED = "the dispatcher crashed again and again with this mail, twice while handling it alone"
BATCH_TOO_OLD = "may have been delivered: its batch got no answer within a day, and can no longer be repeated"
BATCH_WITHOUT_ACCOUNT = "its batch got no answer, and waits for a worker that has the API key which it went with"
MAX_UNANSWERED = 5
MAX_HUNG_RENDERS = 5
REFUSED_AT_MOST = 3 * DAY

_SHORTEST_POSTPONEMENT = 1.0
_LONGEST_DELAY = 3600


class Decision(Struct, frozen=True):
    """An ending, `PENDING` with the delay before the next try, or `PROCESSING` for progress that must not be lost."""

    state: MailState
    progress: Progress
    delay: float = 0


def must_go_alone(progress: Progress) -> bool:
    """A crash takes a whole batch with it, and only one mail in that batch can be the cause."""
    return progress.crashes >= CRASHES_BEFORE_ALONE


def is_first_try(progress: Progress) -> bool:
    """Tell whether no relay has yet answered about this mail. Finding one unavailable is no try."""
    return progress.attempts == 0 and progress.refusals is None


def is_last_try(progress: Progress, now: float) -> bool:
    """Tell whether the mail has been refused for so long that one more refusal fails it."""
    return progress.refusals is not None and now - progress.refusals.first_at >= REFUSED_AT_MOST


def has_new_acceptance(before: Progress, after: Progress) -> bool:
    return after.outcomes.count(SENT) > before.outcomes.count(SENT)


def marked(progress: Progress) -> Progress:
    """Mark a campaign's mail for a call of its own. If its batch has no answer, that call may add a copy."""
    return progress.but(only_held=False, may_have_arrived=progress.is_in_doubt)


def without_a_relay(header: Header, now: float) -> Decision | None:
    """Give the ending of a mail that needs no relay call, if it has one."""
    progress = header.progress
    if progress.is_delivered:
        return Decision(MailState.SENT, progress)
    if header.expires_at is not None and now >= header.expires_at:
        return Decision(MailState.EXPIRED, progress)
    if progress.alone >= CRASHES_ALONE:
        return failed(progress, CRASHED)
    return None


def screened(header: Header, summary: Summary, stored_at: float, controls: Controls) -> Decision:
    """Apply the operator's rules. `PROCESSING` means that the mail goes on, though perhaps to fewer recipients."""
    progress = controls.erasure_of(header, stored_at).withdrawn(header.progress, summary)
    is_for_nobody = progress != header.progress and PENDING not in progress.outcomes
    if is_for_nobody or controls.is_cancelled(header, summary, stored_at):
        return Decision(*transitions.stop(progress))
    return Decision(MailState.PROCESSING, progress)


def suppressed(
    progress: Progress, recipients: Sequence[str], reason_for: Callable[[str], str | None]
) -> tuple[Progress, str | None]:
    """Refuse the recipients who are on the list. The text names all of those who go without the mail."""
    reasons = {
        at: reason
        for at, address in enumerate(recipients)
        if progress.outcomes[at] != SENT and at not in (progress.erased or ()) and (reason := reason_for(address))
    }
    if not reasons:
        return progress, None
    outcomes = "".join(REFUSED if at in reasons else old for at, old in enumerate(progress.outcomes))
    note = scrub("; ".join(f"{recipients[at]}: suppressed ({reason})" for at, reason in reasons.items()))
    errors = {at: f"suppressed ({reason})" for at, reason in reasons.items() if progress.outcomes[at] == PENDING}
    return progress.with_errors(errors).but(outcomes=outcomes), note


def for_nobody(before: Progress, after: Progress) -> Decision:
    """End a mail whose remaining recipients are all suppressed. One that was retried is kept, as it was before."""
    return Decision(MailState.FAILED, before) if before.retried_at else Decision(*transitions.stop(after))


def with_note(decision: Decision, note: str) -> Decision:
    """Keep a note in the last error, where the answers for other recipients would replace it."""
    error = decision.progress.last_error
    if error and note in error:
        return decision
    return structs.replace(
        decision, progress=decision.progress.but(last_error=scrub(f"{note}; {error}") if error else note)
    )


def failed(progress: Progress, reason: str) -> Decision:
    return Decision(MailState.FAILED, progress.but(last_error=scrub(reason)))


def after_failover(header: Header, ended: Failover, options: Options, now: float, jitter: float) -> Decision:
    """Decide on a mail whose progress has the answers of this failover. `jitter` is from -1 to 1."""
    is_plainly_unavailable = ended.was_unavailable and ended.retry_after is None
    progress = header.progress.but(unavailable_at=now if is_plainly_unavailable else None)
    if not (ended.counts or ended.was_refused):
        return later(header, progress, _wait_for_a_relay(ended, options), now)

    refusals = _with_refusal(progress.refusals, ended, now) if ended.was_refused else progress.refusals
    # A relay call has returned, which also clears the mail of having caused any crash.
    progress = progress.but(attempts=progress.attempts + ended.counts, refusals=refusals, crashes=0, alone=0)
    if progress.is_delivered:
        return Decision(MailState.SENT, progress)
    if ended.may_have_added_a_copy and refusals and refusals.unanswered >= MAX_UNANSWERED:
        return failed(progress, f"may have been delivered: {MAX_UNANSWERED} calls got no answer. {progress.last_error}")
    if (
        ended.is_final
        or PENDING not in progress.outcomes
        or (ended.counts and progress.attempts >= options.max_attempts and progress.batch is None)
    ):
        return Decision(MailState.FAILED, progress)
    if ended.was_refused and is_last_try(progress, now):
        return failed(progress, f"still refused after three days: {progress.last_error}")
    return later(header, progress, backoff(progress.tries, options.retry_delay) * (1 + jitter / 5), now)


def postponement(header: Header, suspect_since: float, options: Options, now: float, jitter: float) -> float:
    """Give the delay for a repeat that a suspect relay may not have now. It grows as a backoff would, up to an hour."""
    refusals = header.progress.refusals
    waited = now - max(suspect_since, refusals.first_at if refusals else header.due_at)
    return max(min(waited / 2, _LONGEST_DELAY), options.retry_delay, _SHORTEST_POSTPONEMENT) * (1 + jitter / 5)


def later(header: Header, progress: Progress, delay: float, now: float) -> Decision:
    """Defer the mail. It comes back no later than its expiry, so that its record ends on time."""
    if header.expires_at is not None and progress.batch is None:
        delay = min(delay, max(header.expires_at - now, 0))
    return Decision(MailState.PENDING, progress, delay)


def backoff(tries: int, first_delay: float) -> float:
    """By default 10 s, 20 s, 40 s … 43 minutes, then an hour each: 21 hours over 30 attempts."""
    return min(first_delay * 2.0 ** min(tries - 1, 64), max(first_delay, _LONGEST_DELAY))


def _with_refusal(before: Refusals | None, ended: Failover, now: float) -> Refusals:
    before = before or Refusals(now, now)
    uncounted, unanswered = before.uncounted + (not ended.counts), before.unanswered + ended.may_have_added_a_copy
    return Refusals(before.first_at, now, uncounted, unanswered)


def _wait_for_a_relay(ended: Failover, options: Options) -> float:
    if ended.retry_after is not None:
        return ended.retry_after
    # A relay that cannot carry the mail has no breaker to slow its calls.
    return options.retry_delay if ended.was_unavailable else max(options.retry_delay, _SHORTEST_POSTPONEMENT)
