"""The parts of a stored mail that can be read without its content."""

from typing import Literal, get_args

import msgspec
from msgspec import Struct

from cloudmail.model.progress import Progress

Priority = Literal["high", "normal", "low"]
PRIORITIES: tuple[Priority, ...] = get_args(Priority)


class Header(Struct, frozen=True, omit_defaults=True):
    """Times are seconds since the epoch. `size` is that of the payload once inflated."""

    id: str
    priority: Priority
    created_at: float
    size: int
    progress: Progress
    send_at: float | None = None
    expires_at: float | None = None

    @property
    def due_at(self) -> float:
        return max(self.created_at, self.send_at or 0)

    def with_progress(self, progress: Progress) -> "Header":
        return msgspec.structs.replace(self, progress=progress)


class Summary(Struct, frozen=True, omit_defaults=True):
    """What a record shows of a mail, and keeps once the payload is erased."""

    message_id: str | None = None
    subject: str = ""
    recipients: tuple[str, ...] = ()
    tags: dict[str, str] = {}


def record_text(text: str) -> str:
    return text[:1000].replace("\0", "")  # PostgreSQL stores no NUL.
