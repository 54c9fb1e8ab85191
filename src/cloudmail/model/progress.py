"""How far a mail has got."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from msgspec import Meta, Struct, field, structs

from cloudmail.model.causes import without_addresses

PENDING, SENT, REFUSED = "p", "s", "r"

LAST_TIME = 253402214400.0
"""The last day of the year 9999, after which a record could not show a time."""
MAX_COUNT = 10**9

_ROOM_FOR_ERRORS = 60_000
"""The characters that a mail's recipients share. An Azure row holds about 500,000."""

# These bounds are checked when a stored value is decoded, since anyone may have edited it.
Time = Annotated[float, Meta(ge=0, le=LAST_TIME)]
Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]


class Refusals(Struct, frozen=True, array_like=True):
    """A mail's history of unclear and unanswered tries."""

    first_at: Time
    last_at: Time
    uncounted: Count = 0
    """Tries that did not count as attempts, because the relay was suspect."""
    unanswered: Count = 0
    """Calls that may each have delivered a copy."""


class Progress(Struct, frozen=True, omit_defaults=True):
    """The part of a mail that changes as it is tried."""

    outcomes: Annotated[str, Meta(pattern=r"\A[psr]*\Z")]
    """One letter for each recipient, in the order of the summary."""
    attempts: Count = 0
    last_error: str | None = None
    provider_id: str | None = None
    crashes: Count = 0
    """Leases that ran out since a relay call last returned."""
    alone: Count = 0
    """How many of those ran out while the mail was handled alone."""
    unavailable_at: Time | None = field(default=None, name="rebuffed_at")
    """When its last try drew `RelayUnavailableError`."""
    may_have_arrived: bool = field(default=False, name="doubtful")
    """Someone may have received it without our knowing, so it cannot be cancelled."""
    refusals: Refusals | None = None
    relay: str | None = None
    """The name of the one that last accepted it."""
    retried_at: Time | None = None
    batch: str | None = None
    """The key of the provider's batch that it may have gone in. Until that is cleared up, the mail is in flight."""
    only_held: bool = False
    """A campaign's mail is leased, and not marked for a relay call. If that lease lapses, nothing is in doubt."""
    errors: tuple[str, ...] = ()
    """Of a mail with several recipients: what was last said of each alone, or "". They name no address."""
    erased: tuple[Count, ...] | None = None
    """Once a person has been erased from its record: the positions of such recipients, whom no retry mails."""

    @property
    def is_delivered(self) -> bool:
        return SENT in self.outcomes and PENDING not in self.outcomes

    @property
    def is_in_doubt(self) -> bool:
        return self.may_have_arrived or self.batch is not None

    @property
    def can_be_cancelled(self) -> bool:
        return SENT not in self.outcomes and not self.is_in_doubt

    @property
    def tries(self) -> int:
        """How often relays have answered about this mail, whether or not that counted as an attempt."""
        return self.attempts + (self.refusals.uncounted if self.refusals else 0)

    def but(self, **changes: Any) -> Self:
        return structs.replace(self, **changes)

    def with_errors(self, changes: Mapping[int, str]) -> Self:
        """Replace the errors of the recipients at these positions. A sole recipient's is the mail's last error."""
        count = len(self.outcomes)
        if count < 2:
            return self
        known = dict(enumerate(self.errors))
        known |= {at: without_addresses(text)[: _ROOM_FOR_ERRORS // count] for at, text in changes.items()}
        errors = tuple(known.get(at, "") for at in range(count))
        return self.but(errors=errors if any(errors) else ())

    def with_accepted(self, other: "Progress") -> Self:
        """Add the recipients that accepted in `other`. An acceptance is a fact, whoever held the lease."""
        if len(other.outcomes) != len(self.outcomes):
            return self
        outcomes = "".join(SENT if new == SENT else old for old, new in zip(self.outcomes, other.outcomes, strict=True))
        if outcomes == self.outcomes:
            return self
        return self.but(
            outcomes=outcomes,
            provider_id=other.provider_id or self.provider_id,
            relay=other.relay or self.relay,
            attempts=max(self.attempts, other.attempts),
        )

    def restarted(self, now: float | None) -> "Progress":
        """Give the mail fresh attempts, for everyone who has not had it. This is what `cloudmail retry` does."""
        letters = enumerate(self.outcomes)
        outcomes = "".join(PENDING if old == REFUSED and at not in (self.erased or ()) else old for at, old in letters)
        return Progress(
            outcomes,
            last_error=self.last_error,
            provider_id=self.provider_id,
            may_have_arrived=self.may_have_arrived,
            relay=self.relay,
            retried_at=now,
            erased=self.erased,
        )
