"""Resend's batch endpoint: a hundred mails without attachments in one request, under one idempotency key."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from cloudmail.errors import CannotCarryError, NoAnswerError
from cloudmail.providers.base import OutgoingMail
from cloudmail.providers.cancellation import Cancellation
from cloudmail.providers.resend.fields import fields, with_own_tags

if TYPE_CHECKING:
    from cloudmail.providers.resend.api import Api


class _Accepted(Struct):
    id: str


class _Refused(Struct):
    index: int


class _Reply(Struct):
    """`data` has only the mails that were accepted, in their order."""

    data: list[_Accepted] | None = None
    errors: list[_Refused] | None = None


class ResendBatching:
    size = 100

    def __init__(self, api: Api) -> None:
        self._api = api

    def item(self, mail: OutgoingMail) -> bytes | None:
        if mail.message.attachments or not all(map(str.isascii, mail.recipients)):
            return None
        try:
            return msgspec.json.encode(with_own_tags(fields(mail, list(mail.recipients)), mail))
        except CannotCarryError:
            return None

    def request(self, items: Sequence[bytes]) -> bytes:
        return b"[" + b",".join(items) + b"]"

    def send(self, key: str, request: bytes, count: int, cancellation: Cancellation) -> list[str | None]:
        try:
            reply = msgspec.convert(self._api.send_batch(key, request, cancellation), _Reply)
        except msgspec.ValidationError:
            reply = _Reply()
        refused = {each.index for each in reply.errors or ()}
        positions = [at for at in range(count) if at not in refused]
        if len(positions) != len(reply.data or ()):
            raise NoAnswerError(f"{self._api.url} did not say of each mail in a batch whether it took it")
        accepted = {at: each.id[:100] for at, each in zip(positions, reply.data or (), strict=True)}
        return [accepted.get(at) for at in range(count)]
