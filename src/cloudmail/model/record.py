"""What is known of a mail, for the person who asks "did she get it?"."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Literal

from cloudmail.model.causes import errors_by_address
from cloudmail.model.events import Event, EventKind
from cloudmail.model.header import Header, Priority, Summary
from cloudmail.model.progress import PENDING, REFUSED, SENT, Progress
from cloudmail.model.suppression import Reason

Outcome = Literal["pending", "sent", "refused"]
_OUTCOMES: dict[str, Outcome] = {PENDING: "pending", SENT: "sent", REFUSED: "refused"}


class MailState(StrEnum):
    PENDING = "pending"
    PROCESSING = "processing"
    SENT = "sent"
    FAILED = "failed"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


ERASED = frozenset({MailState.SENT, MailState.EXPIRED, MailState.CANCELLED})
"""The endings after which the mail's content is gone. A failed mail is kept."""
FINAL = ERASED | {MailState.FAILED}

NO_CONTENT = (
    "its content is not available: that is erased on delivery unless the worker runs with --keep-bodies, "
    "and on Azure a small mail cannot be read while it waits"
)
UNSEEN = "Mail that no worker has seen yet has no record in this store, and is missing from this list."


@dataclass(frozen=True, kw_only=True)
class MailRecord:
    """A mail is `sent` when someone accepted it and no recipient remains. Times are in UTC."""

    id: str
    state: MailState
    attempts: int
    last_error: str | None
    recipients: Mapping[str, Outcome]
    subject: str
    tags: Mapping[str, str]
    priority: Priority
    message_id: str | None
    provider_id: str | None
    created_at: datetime
    send_at: datetime | None
    expires_at: datetime | None
    next_attempt_at: datetime | None
    finished_at: datetime | None
    sender: str | None = None
    template: str | None = None
    relay: str | None = None
    """The one that accepted the mail."""
    campaign: str | None = None
    tenant: str | None = None
    topic: str | None = None
    gateway_key: str | None = None
    """The name of the key with which the gateway took it in."""
    events: tuple[Event, ...] = ()
    """What was reported after that, the earliest first."""
    delivery: Mapping[str, EventKind] = field(default_factory=dict)
    """The outcome for each recipient who has one."""
    may_have_arrived: bool = False
    """A relay call was cut short or got no answer, so someone may have it though no acceptance is recorded."""
    errors: Mapping[str, str] = field(default_factory=dict)
    """The latest reason for each recipient who has not had it, if there is one."""
    retried_at: datetime | None = None
    """When it was last retried by hand."""
    resent_from: str | None = None
    """The id of the mail that this is a copy of."""
    resent_as: Mapping[str, datetime] = field(default_factory=dict)
    """The id of each copy, and when it was queued."""
    is_erased: bool = False
    """A person has been erased from it, so its content is neither shown nor resent."""


@dataclass(frozen=True)
class Preview:
    """What a retry, a resend or a cancel of one mail would do."""

    refusal: str | None = None
    """Why it would do nothing, as a clause such as "it has expired"."""
    recipients: tuple[str, ...] = ()
    """Who would get the mail, or after a cancel would not."""
    left_out: Mapping[str, Reason] = field(default_factory=dict)
    """The others, who are suppressed."""


def make_record(
    header: Header, summary: Summary, state: MailState, next_attempt_at: float | None, finished_at: float | None
) -> MailRecord:
    outcomes = (_OUTCOMES.get(letter, "pending") for letter in header.progress.outcomes)
    return MailRecord(
        id=header.id,
        state=state,
        attempts=header.progress.attempts,
        last_error=header.progress.last_error,
        recipients=dict(zip(summary.recipients, outcomes, strict=False)),
        subject=summary.subject,
        tags=summary.tags,
        priority=header.priority,
        message_id=summary.message_id,
        provider_id=header.progress.provider_id,
        created_at=datetime.fromtimestamp(header.created_at, UTC),
        send_at=_time(header.send_at),
        expires_at=_time(header.expires_at),
        next_attempt_at=_time(next_attempt_at) if state is MailState.PENDING else None,
        finished_at=_time(finished_at),
        sender=summary.sender,
        template=summary.template,
        relay=header.progress.relay,
        campaign=header.campaign,
        tenant=header.tenant,
        topic=header.topic,
        gateway_key=header.gateway_key,
        may_have_arrived=header.progress.is_in_doubt,
        errors=dict(errors_of(header.progress, summary.recipients)),
        retried_at=_time(header.progress.retried_at),
        is_erased=header.progress.erased is not None,
    )


def progress_of(record: MailRecord) -> Progress:
    """Give what the record tells of who may have the mail. A campaign's that is in doubt may be in a batch."""
    letters = {outcome: letter for letter, outcome in _OUTCOMES.items()}
    batch = "unknown" if record.campaign and record.may_have_arrived else None
    outcomes = "".join(letters[outcome] for outcome in record.recipients.values())
    return Progress(outcomes, may_have_arrived=record.may_have_arrived, batch=batch)


def has_expired(record: MailRecord, now: float) -> bool:
    return record.expires_at is not None and record.expires_at.timestamp() <= now


def summary_of(record: MailRecord) -> Summary:
    recipients, tags = tuple(record.recipients), dict(record.tags)
    return Summary(record.message_id, record.subject, recipients, tags, record.sender, record.template)


def errors_of(progress: Progress, recipients: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield each recipient who has a reason, with it. An error that names nobody is of all who were left to try."""
    if not (last := progress.last_error) or not progress.outcomes.strip(SENT):
        return
    own, named = dict(enumerate(progress.errors)), errors_by_address(last)
    for at, (address, outcome) in enumerate(zip(recipients, progress.outcomes, strict=False)):
        is_of_them = outcome == PENDING or len(recipients) == 1
        if outcome != SENT and (error := own.get(at) or named.get(address) or (is_of_them and not named and last)):
            yield address, error


def _time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
