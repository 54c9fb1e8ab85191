"""What a relay is given, and what it answers."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from cloudmail.errors import CloudMailError
from cloudmail.mail.message import MailMessage
from cloudmail.mail.mime.wire import Stamp, Wire
from cloudmail.mail.mime.writer import compose
from cloudmail.providers.cancellation import Cancellation
from cloudmail.providers.limits import Limits


class LimitKeeper(Protocol):
    """The dispatcher's means to keep a built-in relay's limits, wherever that relay is called from."""

    def call(
        self, mail: "OutgoingMail", name: str, limits: Limits | None, send: Callable[[], "RelayResult"]
    ) -> "RelayResult":
        """Call `send` if the limits allow it, or else raise a relay error."""


@dataclass(frozen=True, kw_only=True)
class OutgoingMail:
    """One attempt at one mail. `recipients` are those who remain to be sent it, whatever its headers say."""

    id: str
    message: MailMessage
    envelope_sender: str
    recipients: tuple[str, ...]
    _stamp: Stamp = field(repr=False)
    _queue: str = field(default="", repr=False, compare=False)
    _cancellation: Cancellation = field(default_factory=Cancellation, repr=False, compare=False)
    _is_low: bool = field(default=False, repr=False, compare=False)
    _limit_keeper: LimitKeeper | None = field(default=None, repr=False, compare=False)

    def as_bytes(self) -> bytes:
        """The mail as MIME with CRLF line ends, the same on every attempt.

        Raises `TransientRelayError` once the dispatcher has given this call up, so that it cannot send a late copy.
        """
        self._cancellation.check()
        return bytes(self._wire())

    def _send_within(self, name: str, limits: Limits | None, send: Callable[[], "RelayResult"]) -> "RelayResult":
        """A built-in relay that takes limits sends through this, since a relay of the user's own may hide it."""
        return self._limit_keeper.call(self, name, limits, send) if self._limit_keeper else send()

    def _wire(self, *, utf8: bool = True, eight_bit: bool = True) -> Wire:
        return compose(self.message, self._stamp, utf8=utf8, eight_bit=eight_bit)


mail_in_relay: ContextVar[OutgoingMail] = ContextVar("mail_in_relay")
"""Set during a relay call, so that a sender can tell when it is handed that mail back."""


@dataclass(frozen=True, kw_only=True)
class RelayResult:
    """The provider took the mail, except for those `refused` for good or `deferred`. Both map address to reason."""

    provider_id: str | None = None
    refused: Mapping[str, str] = field(default_factory=dict)
    deferred: Mapping[str, str] = field(default_factory=dict)
    _causes: Mapping[str, type[CloudMailError]] = field(default_factory=dict, repr=False, compare=False)
    """From built-in relays: the kind of error for an address. One that has none is at fault for certain."""


@runtime_checkable
class IEmailRelay(Protocol):
    """Hands mail to a provider. It is called from many threads at once, and may have a `close()`."""

    def relay(self, mail: OutgoingMail) -> RelayResult | None:
        """Return once the provider has accepted the mail.

        Otherwise raise `PermanentRelayError`, `TransientRelayError`, `NoAnswerError` or `RelayUnavailableError`.
        """
