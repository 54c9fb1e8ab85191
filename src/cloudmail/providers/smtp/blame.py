"""Whose fault an SMTP refusal is.

A code alone cannot tell a bad mail from a broken account. So only what is certain is named here, and every other
refusal, 4xx or 5xx, is a plain `TransientRelayError`, which the dispatcher weighs against the relay's other answers.
A pattern that misses a wording therefore costs time, and one that takes too much loses mail: keep them narrow.
"""

from dataclasses import dataclass
from enum import Enum, auto

from cloudmail.errors import (
    CloudMailError,
    MailDeferredError,
    PermanentRelayError,
    RelayUnavailableError,
    ThrottledError,
    TransientRelayError,
)
from cloudmail.model.diagnosis import NO_SUCH_ADDRESS_STATUSES, wording
from cloudmail.providers.smtp.replies import Reply


class Stage(Enum):
    SENDER = auto()
    RECIPIENT = auto()
    CONTENT = auto()
    CONTENT_FOR_ONE = auto()
    """DATA or the final dot, with a single recipient."""


@dataclass(frozen=True)
class Blame:
    error: type[CloudMailError]
    verdict: str
    """What the server does, to follow its name. `{}` stands for what it was offered."""


TOO_LARGE = Blame(PermanentRelayError, "refused {} as too large")
_REFUSED = Blame(PermanentRelayError, "refused {}")
_DEFERRED = Blame(MailDeferredError, "deferred {}")
_UNCLEAR = Blame(TransientRelayError, "did not take {}")
_LOG_IN = Blame(RelayUnavailableError, "wants a login; check the username and password")
_THROTTLED = Blame(
    ThrottledError, "is throttling this account, or its quota is used up; see ?rate=, ?quota= and ?connections="
)

_BY_CODE = {
    "421": Blame(RelayUnavailableError, "is closing the connection"),
    "432": _THROTTLED,  # Microsoft 365, beyond 3 connections.
    "454": _THROTTLED,  # Amazon SES.
    "530": _LOG_IN,
    "534": _LOG_IN,
    "535": _LOG_IN,
    "538": _LOG_IN,
    "550 5.4.5": _THROTTLED,  # Gmail.
    "550 5.7.30": Blame(RelayUnavailableError, "takes no password login; use ?auth=entra"),  # Microsoft 365.
}
_MAILBOX_DISABLED_OR_FULL = (".2.1", ".2.2")
_TOO_LARGE_STATUSES = ("5.3.4", "5.2.3")


_ADDRESS = wording(r"\S*@\S*", r"https?://\S*")
_NEEDS_LOGIN = wording(
    r"\brelay(ing)? (access |is )?(denied|not (permitted|allowed))",
    r"(unable|not permitted) to relay",
    r"authentication (is )?required|not authenticated|client host rejected",
)
_THROTTLE = wording(
    r"too many (e-?mails|mails|messages|requests|connections)",
    r"\brate[ -]limit|\bthrottl",
    r"\b(sending|send|submission|daily|hourly|monthly) (\w+ )?(rate|quota|limit)",
)
_TOO_LARGE = wording(r"message (is |file )?too (large|big|long)", r"message (size|length) exceeds")
_SIZE = wording(r"\bsize\b|too (large|big)")
_BAD_MAILBOX = wording(
    r"\b(user|recipient|mailbox) (is )?(unknown|not found|does ?n[o']t exist)",
    r"\b(unknown|no such) (local )?(user|recipient|mailbox)\b",
    r"\bmailbox (is )?(full|over quota)",
)
_ABOUT_A_RECIPIENT = wording(r"\b(recipient|mailbox|domain|destination|receiving)\b")
_ABOUT_THE_ACCOUNT = wording(r"\bsend(er|ing)|\b(mail from|from address|log-?in|authenticat|suspend)")


def blame(reply: Reply, stage: Stage, *, logged_in: bool) -> Blame:
    """Sort a refusal."""
    words = _ADDRESS.sub(" ", reply.text)  # An address or a link may hold any word.
    is_throttle = _THROTTLE.search(words) and not _ABOUT_A_RECIPIENT.search(words)
    if known := _BY_CODE.get(f"{reply.code} {reply.status}") or _BY_CODE.get(str(reply.code)):
        return _THROTTLED if is_throttle else known
    if not logged_in and _NEEDS_LOGIN.search(words):
        return _LOG_IN
    if is_throttle:
        return _THROTTLED
    if _is_too_large(reply, words):
        return TOO_LARGE
    if _is_bad_mailbox(reply, stage, words) and not _ABOUT_THE_ACCOUNT.search(words):
        return _REFUSED if reply.code >= 500 else _DEFERRED
    return _UNCLEAR


def _is_too_large(reply: Reply, words: str) -> bool:
    is_worded = _TOO_LARGE.search(words) or (reply.code == 552 and _SIZE.search(words))
    return reply.code >= 500 and (reply.status in _TOO_LARGE_STATUSES or bool(is_worded))


def _is_bad_mailbox(reply: Reply, stage: Stage, words: str) -> bool:
    """After DATA only a status counts: the words may quote the mail, and a full mailbox may be the sender's own."""
    if reply.status in NO_SUCH_ADDRESS_STATUSES:
        return stage in (Stage.RECIPIENT, Stage.CONTENT_FOR_ONE)
    is_worded = reply.code >= 500 and _BAD_MAILBOX.search(words)
    return stage is Stage.RECIPIENT and (reply.status[1:] in _MAILBOX_DISABLED_OR_FULL or bool(is_worded))
