"""A search for records."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cloudmail.model.record import MailRecord, MailState


@dataclass(frozen=True, kw_only=True)
class Query:
    state: MailState | None = None
    to: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    since: float | None = None
    limit: int | None = None

    def matches(self, record: MailRecord) -> bool:
        return (
            self.state in (None, record.state)
            and (self.to is None or self.to.lower() in map(str.lower, record.recipients))
            and self.tags.items() <= record.tags.items()
            and (self.since is None or record.created_at.timestamp() >= self.since)
        )
