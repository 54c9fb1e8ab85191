"""What an app is told of its mail, and the notes that are stored until it has been told."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from cloudmail.model.causes import ADDRESS
from cloudmail.model.header import Header
from cloudmail.model.progress import REFUSED, Count, Time
from cloudmail.model.record import FINAL, MailRecord, MailState
from cloudmail.model.transitions import Status

Kind = Literal[
    "sent", "failed", "expired", "cancelled", "refused", "delivered", "delayed", "bounced", "complained", "unsubscribed"
]
KINDS: tuple[Kind, ...] = get_args(Kind)

_ENDINGS: dict[MailState, Kind] = {MailState(kind): kind for kind in KINDS if kind in FINAL}
_RECIPIENT = "\0"
"""It stands in a stored detail for the address of a recipient, whose position follows it, and then itself again."""


@dataclass(frozen=True, kw_only=True)
class Notification:
    """One thing that became of a mail. It may come more than once, with the same `id`, and in any order."""

    id: str
    kind: Kind
    at: datetime
    queue: str
    mail_id: str
    recipient: str | None = None
    """None for the mail's ending, and once the person has been erased."""
    detail: str = ""
    is_hard_bounce: bool = False
    """The reply proves that the address does not exist."""
    tags: Mapping[str, str] = field(default_factory=dict)
    tenant: str | None = None
    campaign: str | None = None
    topic: str | None = None
    may_have_arrived: bool = False
    """A relay call was cut short or got no answer, so someone may have the mail, however it ended."""


class Note(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """A notification as it is stored. It holds no address and no tag: those come from the mail's record."""

    kind: Kind
    at: Time
    mail_id: str
    created_at: Time
    """The mail's, since its id may pass to another."""
    position: Count | None = None
    """The recipient's."""
    detail: str = ""
    is_hard_bounce: bool = False
    origin: str = ""
    """Tells it from another event of its kind at the same time."""
    noted_at: Time = 0
    """When it was stored, if it tells of an event that came with a time of its own."""
    attempts: Count = 0

    @property
    def waits_since(self) -> float:
        return self.noted_at or self.at

    @property
    def id(self) -> str:
        identity = (self.kind, self.at, self.mail_id, self.created_at, self.position, self.origin)
        return sha256(repr(identity).encode()).hexdigest()[:32]


class Refusal(NamedTuple):
    reason: str
    is_hard_bounce: bool = False


class Interest(NamedTuple):
    """What is to be noted of a change to a mail, and what only the one who makes it knows."""

    kinds: Collection[str] = ()
    recipients: Sequence[str] = ()
    refusals: Mapping[int, Refusal] = {}
    """By position, those whom a relay has refused for good or who are suppressed."""


NO_INTEREST = Interest()


def notes_of(header: Header, before: Status, after: Status, interest: Interest, now: float) -> list[Note]:
    """Give the notes of one change. A change that is written again has none."""
    notes = []
    if "refused" in interest.kinds:
        for at, (reason, is_hard) in interest.refusals.items():
            if _is_lost(after, at) and not _is_lost(before, at):
                detail = storable(reason, interest.recipients)
                notes.append(Note("refused", now, header.id, header.created_at, at, detail, is_hard))
    if after.state is not before.state and (kind := _ENDINGS.get(after.state)) and kind in interest.kinds:
        detail = "" if kind == "sent" else storable(after.progress.last_error or "", interest.recipients)
        notes.append(Note(kind, now, header.id, header.created_at, None, detail))
    return notes


def storable(detail: str, recipients: Sequence[str]) -> str:
    """Take the addresses out of a detail, and leave a mark where a recipient's is to go back in."""
    if "@" not in detail:
        return detail
    marks = {address.lower(): f"{_RECIPIENT}{at}{_RECIPIENT}" for at, address in enumerate(recipients)}
    return ADDRESS.sub(lambda found: marks.get(found[0].lower(), "ADDRESS"), detail)


def notification_of(note: Note, queue: str, record: MailRecord | None) -> Notification:
    """Fill a note in. A record that is missing or another mail's gives it nothing."""
    if record is not None and abs(record.created_at.timestamp() - note.created_at) > 1e-4:
        record = None
    addresses = {at: each for at, each in enumerate(record.recipients if record else ()) if "@" in each}
    recipient = None if note.position is None else addresses.get(note.position)
    is_about_the_erased = record and record.is_erased and recipient is None
    return Notification(
        id=note.id,
        kind=note.kind,
        queue=queue,
        mail_id=note.mail_id,
        at=datetime.fromtimestamp(note.at, UTC),
        recipient=recipient,
        detail="" if is_about_the_erased else _with_addresses(note.detail, addresses),
        is_hard_bounce=note.is_hard_bounce,
        tags=dict(record.tags) if record else {},
        tenant=record.tenant if record else None,
        campaign=record.campaign if record else None,
        topic=record.topic if record else None,
        may_have_arrived=record.may_have_arrived if record else False,
    )


def _is_lost(status: Status, position: int) -> bool:
    """A mail that is refused whole fails, and leaves its recipients pending for a retry."""
    return status.progress.outcomes[position] == REFUSED or status.state is MailState.FAILED


def _with_addresses(detail: str, addresses: Mapping[int, str]) -> str:
    parts = detail.split(_RECIPIENT)
    parts[1::2] = (addresses.get(int(at), "ADDRESS") if at.isdecimal() else "" for at in parts[1::2])
    return "".join(parts)
