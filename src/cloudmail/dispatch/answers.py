"""Calling a relay, and reducing whatever it does to an answer that is safe to log and to store."""

import math
import os
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

from cloudmail.errors import (
    CannotCarryError,
    CloudMailError,
    MailDeferredError,
    NoAnswerError,
    PermanentRelayError,
    RelayUnavailableError,
)
from cloudmail.mail.message import MimeMessage
from cloudmail.relays.base import IEmailRelay, OutgoingMail, RelayResult
from cloudmail.scrub import quotations, scrub
from cloudmail.settings import DAY, seconds
from cloudmail.tracing import relay_span

_SEARCHED = 64 * 1024
_LARGEST_PARSED = 1024 * 1024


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
            result: object = relay.relay(mail)
            if isinstance(result, Coroutine):  # Nothing has been sent, though the call has returned.
                result.close()
                raise RelayUnavailableError("its relay method returned a coroutine: make it wait for the answer")
    except BaseException as error:  # Even `sys.exit()` in a relay ends only this attempt.
        return _failure(error, mail)
    return Answer(Kind.RESULT, result=_safe_result(result, mail))


def _failure(error: BaseException, mail: OutgoingMail) -> Answer:
    name, text = type(error).__name__, _text(error)
    body = "" if isinstance(error, CannotCarryError) else _body(mail)
    reason = _safe((text if isinstance(error, CloudMailError) else f"{name}: {text}") if text else name, body)
    if isinstance(error, RelayUnavailableError):
        return Answer(Kind.UNAVAILABLE, reason, retry_after=_seconds(getattr(error, "retry_after", None)))
    if isinstance(error, PermanentRelayError):
        return Answer(Kind.PERMANENT, reason)
    kind = Kind.DEFERRED if isinstance(error, MailDeferredError) else Kind.TRANSIENT
    return Answer(kind, reason, may_have_arrived=isinstance(error, NoAnswerError))


def _safe_result(result: object, mail: OutgoingMail) -> RelayResult:
    """Returning means accepted, so nothing about the result may turn it into an error, and the mail into two."""
    if not isinstance(result, RelayResult):
        return RelayResult()
    refused, deferred = _reasons(result.refused), _reasons(result.deferred)
    body = _body(mail) if refused or deferred else ""
    safe = {text: _safe(text, body) for text in {*refused.values(), *deferred.values()}}
    return RelayResult(
        provider_id=None if result.provider_id is None else scrub(_text(result.provider_id)),
        refused={address: safe[reason] for address, reason in refused.items()},
        deferred={address: safe[reason] for address, reason in deferred.items()},
    )


def _reasons(given: object) -> dict[str, str]:
    if isinstance(given, Mapping):
        return {_text(address): _text(reason) for address, reason in given.items()}
    return dict.fromkeys(map(_text, given), "no reason given") if isinstance(given, list | tuple | set) else {}


def _text(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return ""


def _body(mail: OutgoingMail) -> str:
    """The start of the body, both as written and as encoded, since a server may quote either."""
    message, wire, forms = mail.message, bytearray(), []
    with suppress(Exception):  # The relay's error may be that the mail cannot be encoded or parsed.
        for piece in mail._wire():
            wire += piece
            if len(wire) > 2 * _SEARCHED:
                break
        forms.append(wire.partition(b"\r\n\r\n")[2].decode(errors="replace"))
    with suppress(Exception):
        if not isinstance(message, MimeMessage) or len(message.data) <= _LARGEST_PARSED:
            forms += (message.text or "", message.html or "")
    return "\n".join(form[:_SEARCHED] for form in forms)


def _safe(text: str, body: str) -> str:
    """A spam filter may quote the line or the link that it disliked, and that may be a password reset."""
    keys = (os.environ.get(name, "").strip() for name in ("CLOUDMAIL_SMTP_PASSWORD", "RESEND_API_KEY"))
    return scrub(text, [*quotations(text, body), *keys])


def _seconds(retry_after: object) -> float | None:
    try:
        return min(seconds(retry_after), DAY)
    except ValueError:
        return DAY if retry_after == math.inf else None
