"""A campaign's mails, their ids, and what queueing them came to.

An id is a hash of the campaign, a hash of the address, and the generation, which each cancel ends. So a campaign is a
key range, a generation cannot hold an address twice, and all that one address was ever queued lies side by side.
"""

from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple

from cloudmail.errors import ConfigurationError
from cloudmail.model.progress import Progress
from cloudmail.model.record import MailState

MAX_GENERATIONS = 16**3

_PREFIX, _GENERATION = 12, 3
_LONGEST_NAME = 100


@dataclass(frozen=True)
class CampaignResult:
    """`skipped` counts the mails whose address was repeated, suppressed, or already queued or sent."""

    queued: int
    skipped: int
    in_doubt: tuple[str, ...] = ()
    """Those of the skipped who may or may not have had the content that was cancelled."""
    in_flight: tuple[str, ...] = ()
    """Those whose cancelled mail is in an unanswered batch. Another run reaches any whom that does not take."""


class Member(NamedTuple):
    """Where one mail of a campaign stands."""

    id: str
    state: MailState
    progress: Progress
    created_at: float
    finished_at: float | None = None

    @property
    def is_marked(self) -> bool:
        """Whether a relay call of its own may be under way."""
        return self.state is MailState.PROCESSING and not self.progress.only_held

    @property
    def can_be_cancelled(self) -> bool:
        return self.state in (MailState.PENDING, MailState.FAILED) and self.progress.can_be_cancelled


def checked_name(name: object) -> str:
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name.strip()) <= _LONGEST_NAME):
        raise ConfigurationError(f"a campaign's name is 1 to {_LONGEST_NAME} characters on one line, such as may-news")
    return name.strip()


def id_prefix(queue: str, name: str) -> str:
    """The letter keeps a campaign clear of the ids that sort by time."""
    return "c" + _hash(f"{queue}\0{name}")[: _PREFIX - 1]


def purged_key(queue: str, name: str) -> str:
    """Name the document which says that a record of the campaign has been purged."""
    return f"purged:{queue}:{id_prefix(queue, name)}"


def person_id(prefix: str, address: str) -> str:
    """Give the part of the id that all generations share."""
    return prefix + _hash(f"{prefix}\0{address.lower()}")[: 32 - _PREFIX - _GENERATION]


def member_id(person: str, generation: int) -> str:
    return f"{person}{generation:03x}"


def person_of(mail_id: str) -> str:
    return mail_id[:-_GENERATION]


def generation_of(mail_id: str) -> int:
    return int(mail_id[-_GENERATION:], 16)


def _hash(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()
