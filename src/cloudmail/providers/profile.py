"""What a relay declares about itself, so that nothing else needs to know its provider."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from cloudmail.providers.base import IEmailRelay, OutgoingMail
from cloudmail.providers.cancellation import Cancellation
from cloudmail.providers.credentials import RESEND_KEY, SMTP_PASSWORD, VariableUse
from cloudmail.providers.limits import Limits

# A relay of the user's own declares no secrets, and may well use these.
_SECRET_VARIABLES = (SMTP_PASSWORD, RESEND_KEY)


class Batching(Protocol):
    """A provider's way to take many mails in one request, which it carries out once however often it gets it."""

    size: int

    def item(self, mail: OutgoingMail) -> bytes | None:
        """Encode the mail for a batch. None if it must go by itself."""

    def request(self, items: Sequence[bytes]) -> bytes: ...

    def send(self, key: str, request: bytes, count: int, cancellation: Cancellation) -> list[str | None]:
        """Return the provider's id for each mail, or None for one that it did not take. It raises the relay errors."""


@dataclass(frozen=True, kw_only=True)
class Profile:
    """A built-in relay has one as `_profile`."""

    name: str
    """For logs and metrics, and free of secrets."""
    account: str = field(repr=False)
    """Tells this account from any other, in the same words in every process. Only its hash is ever stored."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    variables: tuple[VariableUse, ...] = ()
    """Those of the environment that its credentials came from."""
    capacity: float = math.inf
    """The most calls that it can make at once."""
    longest_call: float = 0
    """The seconds that its own time-outs allow a sound call."""
    drops_repeats: bool = False
    """Whether the provider sends a mail once, however often it is given it."""
    limits: Limits | None = field(default=None, repr=False)
    recipients: int | None = None
    """How many every call has, if they are not the mail's own."""
    batching: Batching | None = None
    check: Callable[[], str] | None = None
    """For `cloudmail doctor`: says what works, or raises. It sends nothing."""


def profile_of(relay: IEmailRelay) -> Profile:
    if isinstance(declared := getattr(relay, "_profile", None), Profile):
        return declared
    kind = type(relay)
    secrets = tuple(os.environ.get(name, "").strip() for name in _SECRET_VARIABLES)
    return Profile(name=kind.__name__, account=f"{kind.__module__}.{kind.__qualname__}", secrets=secrets)
