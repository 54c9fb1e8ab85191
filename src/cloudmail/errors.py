"""Every error that cloudmail raises, and that a relay raises to it."""

from collections.abc import Sequence


class CloudMailError(Exception):
    """The base of every cloudmail error."""

    ids: Sequence[str] = ()
    """From `send_many`: the ids of the mails that were stored before the error, in order."""


class InvalidMessageError(CloudMailError):
    """The mail cannot be sent as written. The text names the field and the cause."""


class ConfigurationError(CloudMailError):
    """A setting is missing or wrong. The text names the setting and the fix."""


class StoreError(CloudMailError):
    """The store failed or did not answer.

    The mail may have been stored all the same, so give an `idempotency_key` if you try again.
    """


class PermanentRelayError(CloudMailError):
    """This mail can never go. It fails now, and is kept for `cloudmail retry`."""


class TransientRelayError(CloudMailError):
    """This mail may go later. It spends an attempt and waits for the backoff."""


class RelayUnavailableError(CloudMailError):
    """No mail can go: connection, TLS, login, throttle or quota. No attempt is spent.

    `retry_after` is the number of seconds that the provider asked us to wait, if it said.
    """

    def __init__(self, message: str = "the relay is unavailable", *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class CannotCarryError(PermanentRelayError):
    """We refuse the mail for its provider, in words of our own that quote none of its body."""


class MailDeferredError(TransientRelayError):
    """A working relay put off this one mail, so the error is no sign of an outage."""


class NoAnswerError(TransientRelayError):
    """The provider was given the whole mail and did not answer, so someone may have received it."""


class SingleMailError(StoreError):
    """The store works, but cannot read or write the row or blob of one mail. That is no outage."""


class PermissionDeniedError(StoreError):
    """The database works, but its user lacks a privilege."""


class MigrationError(StoreError):
    """The store could not be upgraded. It still does all that it did."""


class NotSetUpError(ConfigurationError):
    """A feature needs a table that is missing or forbidden. The text names `cloudmail setup`."""


class UnreadableMailError(CloudMailError):
    """What the store holds is not a whole mail: it is foreign, cut short, altered or missing."""


class NewerFormatError(CloudMailError):
    """A later release wrote this mail, and a dispatcher of that release must send it."""


class LeaseLostError(CloudMailError):
    """The lease ran out, and the mail may be in another dispatcher's hands."""
