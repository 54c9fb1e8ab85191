"""What an SMTP server's reply means. The code alone misleads: many faults of the account look permanent."""

import re
from dataclasses import dataclass

from cloudmail.errors import CloudMailError, PermanentRelayError, RelayUnavailableError, TransientRelayError

_STATUS = re.compile(r"[245]\.\d{1,3}\.\d{1,3}\b")
_QUEUE_ID = re.compile(r"(?:queued as |\bid=)([^\s,;]+)", re.IGNORECASE)
_PLEASANTRIES = re.compile(r"(?:[\s.:,]|ok\b|queued\b|message\b|accepted\b|for delivery\b)*+", re.IGNORECASE)
_TOO_MANY = re.compile(r"too many recipients", re.IGNORECASE)
_STRANGER = re.compile(
    r"\brelay(?:ing)? (?:access |is )?(?:denied|not (?:permitted|allowed))|(?:unable|not permitted) to relay"
    r"|authentication (?:is )?required|not authenticated|client host rejected",
    re.IGNORECASE,
)

_LOG_IN = "wants a login; check the username and password"
_SLOW_DOWN = "is throttling this account; lower --rate or ?connections="
_ACCOUNT_FAULTS = {
    "421": "is closing the connection",
    "432": _SLOW_DOWN,  # Microsoft 365, beyond 3 connections.
    "454": "takes no mail from this account just now; check its sending rate and quota",  # Amazon SES.
    "530": _LOG_IN,
    "534": _LOG_IN,
    "535": _LOG_IN,
    "538": _LOG_IN,
    "550 5.4.5": "says that the account's daily quota is used up",  # Gmail.
    "550 5.7.30": "takes no password login; give SmtpRelay a token for XOAUTH2",  # Microsoft 365.
    "554 5.2.0": "has blocked the account, or its quota is used up",  # Microsoft 365.
}


@dataclass(frozen=True, slots=True)
class Reply:
    """`text` is already scrubbed of secrets."""

    code: int
    text: str

    def __str__(self) -> str:
        return f"{self.code} {self.text}".strip()

    @property
    def is_success(self) -> bool:
        return 200 <= self.code < 300

    @property
    def is_permanent(self) -> bool:
        """503 says that the conversation is out of step, which is no fault of the mail."""
        return self.code >= 500 and self.code != 503 and not _TOO_MANY.search(self.text)

    @property
    def status(self) -> str:
        """The enhanced status code, such as 5.1.1, where the server gives one."""
        return found[0] if (found := _STATUS.match(self.text)) else ""

    @property
    def may_mean_too_many_recipients(self) -> bool:
        """452 and 552 are also the codes for a full mailbox, which an enhanced status tells apart."""
        return (self.code in (452, 552) and self.status[1:] in ("", ".5.3")) or bool(_TOO_MANY.search(self.text))

    @property
    def queue_id(self) -> str | None:
        """The server's name for the mail. No standard gives it a form, so failing a known one, all that is said."""
        if found := _QUEUE_ID.search(self.text):
            return found[1]
        return _PLEASANTRIES.sub("", self.text.removeprefix(self.status), count=1) or None

    def account_fault(self, *, logged_in: bool) -> str | None:
        """What is wrong, if this reply would meet any mail and not just this one."""
        if fault := _ACCOUNT_FAULTS.get(f"{self.code} {self.status}") or _ACCOUNT_FAULTS.get(str(self.code)):
            return fault
        return _LOG_IN if not logged_in and _STRANGER.search(self.text) else None

    def as_error(self, server: str, what: str, *, logged_in: bool) -> CloudMailError:
        """The error for this refusal of `what`, which concerns the whole mail."""
        if fault := self.account_fault(logged_in=logged_in):
            return RelayUnavailableError(f"{server} {fault}: {self}")
        if self.is_permanent:
            return PermanentRelayError(f"{server} refused {what}: {self}")
        return TransientRelayError(f"{server} put off {what}: {self}")
