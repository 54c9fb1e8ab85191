"""A Django email backend, for `EMAIL_BACKEND` on 5.2 and `MAILERS` on 6.1."""

import logging
import os
import time
from collections.abc import Callable, Mapping, Sequence
from email.utils import getaddresses
from functools import lru_cache, partial
from typing import Any

try:
    from django.conf import settings as django_settings
    from django.core.mail import EmailMessage
    from django.core.mail.backends.base import BaseEmailBackend
    from django.db import connections
except ImportError as error:
    raise ImportError("cloudmail.django needs Django: install cloudmail with its django extra") from error

from cloudmail import capturing, settings
from cloudmail.client import EmailClient
from cloudmail.errors import CloudMailError, InvalidMessageError
from cloudmail.mail.address import Address
from cloudmail.mail.checks import checked_mapping
from cloudmail.mail.message import MailMessage
from cloudmail.mail.mime import unpack
from cloudmail.mail.mime.flatten import flatten
from cloudmail.mail.mime.headers import address_header
from cloudmail.mail.mime.raw import without_headers
from cloudmail.model import ids
from cloudmail.model.header import PRIORITIES, Priority
from cloudmail.packer import Packer
from cloudmail.payload.frames import StoredMail
from cloudmail.payload.packing import Options, checked_key
from cloudmail.settings import given_or_environment, setting
from cloudmail.tracing import send_span

__all__ = ["EmailBackend"]

logger = logging.getLogger("cloudmail")

_OPTIONS = ("tags", "priority", "send_at", "expires_at", "idempotency_key", "render")


class EmailBackend(BaseEmailBackend):
    """Queues Django's mail. A message's `cloudmail_options` may hold `tags` and the options of `EmailClient.send()`.

    With `database`, the mail is written through that connection, and commits or rolls back with the app's rows.
    Without it, mail that is sent inside `atomic()` is queued just after the commit.
    """

    def __init__(
        self,
        fail_silently: bool = False,
        *,
        store: str | None = None,
        queue: str | None = None,
        priority: Priority | None = None,
        ledger: bool | None = None,
        credential: object = None,
        database: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.fail_silently = fail_silently
        self._priority: Priority = setting("priority", priority, settings.one_of(*PRIORITIES), PRIORITIES[1])
        environment = tuple(os.environ.get(f"CLOUDMAIL_{name}") for name in ("STORE", "QUEUE", "LEDGER", "MAX_SIZE"))
        self._send_mail: Callable[[MailMessage, Options, str | None], None]
        if alias := given_or_environment("database", database or getattr(django_settings, "CLOUDMAIL_DATABASE", None)):
            from cloudmail.stores.sql.in_django import DjangoOutbox  # SQLAlchemy is slow to import.

            packer = _shared_packer(queue, ledger, environment)
            ids.require_ledger("database", packer.has_ledger)
            outbox = DjangoOutbox(alias, given_or_environment("store", store), packer.queue)
            self._send_mail = partial(_send_in_transaction, packer, outbox.put)
        else:
            self._send_mail = partial(
                self._send_on_commit, _shared_client(store, queue, ledger, credential, environment)
            )

    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        return sum(self._unless_silenced(partial(self._send, each)) for each in email_messages if each.recipients())

    def _send(self, email_message: EmailMessage) -> None:
        given = checked_mapping("cloudmail_options", getattr(email_message, "cloudmail_options", None))
        if unknown := [name for name in given if name not in _OPTIONS]:
            raise InvalidMessageError(f"cloudmail_options has {unknown[0]!r}, and takes only {', '.join(_OPTIONS)}")
        priority, key = given.get("priority") or self._priority, given.get("idempotency_key")
        options = Options(priority, given.get("send_at"), given.get("expires_at"), given.get("render") or "now")
        options.times(time.time())  # A fault must show now, and not after the commit.
        self._send_mail(_as_mail(email_message, given.get("tags")), options, None if key is None else checked_key(key))

    def _send_on_commit(self, client: EmailClient, mail: MailMessage, options: Options, key: str | None) -> None:
        queue = partial(
            client.send,
            mail,
            priority=options.priority,
            idempotency_key=key,
            send_at=options.send_at,
            expires_at=options.expires_at,
        )
        in_transaction = [database for database in connections.all(initialized_only=True) if database.in_atomic_block]
        if not in_transaction:
            queue()
            return

        uncommitted = {database.alias for database in in_transaction}

        def on_commit(alias: str) -> None:
            uncommitted.remove(alias)
            if not uncommitted:
                self._unless_silenced(queue)

        for database in in_transaction:
            database.on_commit(partial(on_commit, database.alias))

    def _unless_silenced(self, action: Callable[[], object]) -> bool:
        try:
            action()
        except CloudMailError as error:
            if not self.fail_silently:
                raise
            logger.error("a mail was not queued, and fail_silently hides that: %s", error)
            return False
        return True


def _send_in_transaction(
    packer: Packer, put: Callable[[StoredMail], None], mail: MailMessage, options: Options, key: str | None
) -> None:
    with send_span(packer.queue) as trace:
        packed = packer.pack(mail, options, key, trace)
        if capturing.outbox is None:
            put(packed)


def _as_mail(email_message: EmailMessage, tags: Mapping[str, str] | None) -> MailMessage:
    """Django's MIME has no Bcc, and has a new Message-ID each time, so it is built once and given its envelope."""
    data = flatten(email_message.message())
    written, overridden = unpack.header_values(data), set(map(str.lower, email_message.extra_headers))
    senders = _addresses("from_email", [email_message.from_email])
    fields = {"To": "to", "Cc": "cc", "Reply-To": "reply_to"}
    shown = {name: _addresses(field, getattr(email_message, field)) for name, field in fields.items()}
    for name, addresses in {"From": senders, **shown}.items():
        # Django leaves the comma in "Acme, Inc." unquoted, and takes faß.example for fass.example.
        as_read = [email.lower() for _, email in getaddresses(written.get(name.lower(), []))]
        if addresses and name.lower() not in overridden and as_read != [each.email.lower() for each in addresses]:
            data = address_header(name, addresses).encode() + without_headers(data, {name.lower()})
    recipients = _addresses("recipients", email_message.recipients())
    return MailMessage.from_mime(data, recipients=recipients, envelope_sender=senders[0] if senders else "", tags=tags)


def _addresses(field: str, values: Sequence[object]) -> list[Address]:
    """As leniently as Django's own backend, which sends to `root@myhost`."""
    found: list[Address] = []
    for text in map(str, filter(None, values)):
        found += unpack.addresses([text]) or [Address._trusted(text)]  # Text that names nobody is refused, not dropped.
    return list(unpack.deliverable(found, f"fix it in {field}"))


@lru_cache(maxsize=32)
def _shared_client(
    store: str | None, queue: str | None, ledger: bool | None, credential: Any, _: object
) -> EmailClient:
    """Django makes a backend for every mail, and a client is where the connections are."""
    return EmailClient(store, queue=queue, ledger=ledger, credential=credential)


@lru_cache(maxsize=32)
def _shared_packer(queue: str | None, ledger: bool | None, _: object) -> Packer:
    return Packer(queue=queue, ledger=ledger)
