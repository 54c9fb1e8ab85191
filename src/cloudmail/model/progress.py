"""How far a mail has got."""

from typing import Any, Self

from msgspec import Struct, field, structs

PENDING, SENT, REFUSED = "p", "s", "r"


class Progress(Struct, frozen=True, omit_defaults=True):
    outcomes: str
    """One letter for each recipient, in the order of the summary."""
    attempts: int = 0
    last_error: str | None = None
    provider_id: str | None = None
    crashes: int = 0
    """Leases that ran out since a relay call last returned."""
    alone: int = 0
    """How many of those ran out while the mail was handled alone."""
    unavailable_at: float | None = field(default=None, name="rebuffed_at")
    """When its last try drew `RelayUnavailableError`."""
    may_have_arrived: bool = field(default=False, name="doubtful")
    """Someone may have received it without our knowing, so it cannot be cancelled."""

    @property
    def is_delivered(self) -> bool:
        return SENT in self.outcomes and PENDING not in self.outcomes

    @property
    def can_be_cancelled(self) -> bool:
        return SENT not in self.outcomes and not self.may_have_arrived

    def but(self, **changes: Any) -> Self:
        return structs.replace(self, **changes)

    def with_accepted(self, other: "Progress") -> Self:
        """Add the recipients that accepted in `other`. An acceptance is a fact, whoever held the lease."""
        if len(other.outcomes) != len(self.outcomes):
            return self
        outcomes = "".join(SENT if new == SENT else old for old, new in zip(self.outcomes, other.outcomes, strict=True))
        if outcomes == self.outcomes:
            return self
        provider_id = other.provider_id or self.provider_id
        return self.but(outcomes=outcomes, provider_id=provider_id, attempts=max(self.attempts, other.attempts))

    def restarted(self) -> "Progress":
        """For `cloudmail retry`: fresh attempts, and everyone who has not had the mail is owed it."""
        outcomes = self.outcomes.replace(REFUSED, PENDING)
        return Progress(
            outcomes, last_error=self.last_error, provider_id=self.provider_id, may_have_arrived=self.may_have_arrived
        )
