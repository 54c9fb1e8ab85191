"""Calling a relay, and reducing whatever it does to an answer that is safe to log and to store."""

import math
import os
from dataclasses import dataclass
from enum import Enum, auto

from cloudmail.errors import (
    CloudMailError,
    MailDeferredError,
    NoAnswerError,
    PermanentRelayError,
    RelayUnavailableError,
)
from cloudmail.mail.message import MailMessage
from cloudmail.mail.raw import MimeMessage
from cloudmail.relays.base import IEmailRelay, OutgoingMail, RelayResult
from cloudmail.scrub import scrub
from cloudmail.settings import DAY, seconds
from cloudmail.tracing import relay_span

_SEARCHED = 64 * 1024


class Kind(Enum):
    RESULT = auto()
    PERMANENT = auto()
    DEFERRED = auto()
    TRANSIENT = auto()
    UNAVAILABLE = auto()


@dataclass(frozen=True)
class Answer:
    kind: Kind
    reason: str = ""
    result: RelayResult | None = None
    retry_after: float | None = None
    may_have_arrived: bool = False


def call(relay: IEmailRelay, mail: OutgoingMail, trace: dict[str, str]) -> Answer:
    try:
        with relay_span(mail.id, trace):
            result = relay.relay(mail)
        return Answer(Kind.RESULT, result=_safe_result(result, mail.message))
    except BaseException as error:  # Even `sys.exit()` in a relay ends only this attempt.
        text = str(error) if isinstance(error, CloudMailError) else f"{type(error).__name__}: {error}"
        reason = _safe(text or type(error).__name__, mail.message)
        if isinstance(error, RelayUnavailableError):
            return Answer(Kind.UNAVAILABLE, reason, retry_after=_seconds(error.retry_after))
        if isinstance(error, PermanentRelayError):
            return Answer(Kind.PERMANENT, reason)
        kind = Kind.DEFERRED if isinstance(error, MailDeferredError) else Kind.TRANSIENT
        return Answer(kind, reason, may_have_arrived=isinstance(error, NoAnswerError))


def _safe_result(result: object, message: MailMessage) -> RelayResult:
    if not isinstance(result, RelayResult):
        return RelayResult()
    refused, deferred = dict(result.refused), dict(result.deferred)
    safe = {text: _safe(text, message) for text in set(map(str, [*refused.values(), *deferred.values()]))}
    return RelayResult(
        provider_id=None if result.provider_id is None else scrub(str(result.provider_id)),
        refused={str(address): safe[str(reason)] for address, reason in refused.items()},
        deferred={str(address): safe[str(reason)] for address, reason in deferred.items()},
    )


def _safe(text: str, message: MailMessage) -> str:
    """A spam filter may quote the line or the link that it disliked, and that may be a password reset."""
    if isinstance(message, MimeMessage):
        body = message.data[:_SEARCHED].partition(b"\r\n\r\n")[2].decode(errors="replace")
    else:
        body = f"{(message.text or '')[:_SEARCHED]}\n{(message.html or '')[:_SEARCHED]}"
    lines = (line.strip() for line in body.splitlines() if len(line.strip()) >= 10)
    long_words = (word for word in body.replace('"', " ").split() if len(word) >= 20 and "@" not in word)
    quoted = {piece for piece in (*lines, *long_words) if piece in text[:_SEARCHED]}
    return scrub(text, [*quoted, os.environ.get("CLOUDMAIL_SMTP_PASSWORD"), os.environ.get("RESEND_API_KEY")])


def _seconds(retry_after: object) -> float | None:
    try:
        return min(seconds(retry_after), DAY)
    except ValueError:
        return DAY if retry_after == math.inf else None
