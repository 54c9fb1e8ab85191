"""What an application calls."""

from __future__ import annotations

import asyncio
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from email.message import Message
from typing import TYPE_CHECKING, Any, Literal, Self

from cloudmail import settings
from cloudmail.errors import CloudMailError, InvalidMessageError, MigrationError
from cloudmail.features import events
from cloudmail.features.campaigns.result import CampaignResult
from cloudmail.mail.limits import MAX_SIZE
from cloudmail.mail.message import MailMessage
from cloudmail.model import ids
from cloudmail.model.campaign import checked_name, id_prefix, member_id, person_id
from cloudmail.model.header import Priority
from cloudmail.model.record import MailRecord
from cloudmail.payload.frames import StoredMail
from cloudmail.payload.packing import Options, When, checked_key, pack
from cloudmail.rendering.renderer import Renderer
from cloudmail.settings import setting
from cloudmail.stores.urls import DEFAULT_STORE, open_store
from cloudmail.tracing import send_span

if TYPE_CHECKING:
    from azure.core.credentials import TokenCredential
    from sqlalchemy import Connection, Engine
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession, async_scoped_session
    from sqlalchemy.orm import Session, scoped_session

    Transaction = Session | scoped_session[Any] | Connection

logger = logging.getLogger("cloudmail")

captured: list[MailMessage] | None = None
"""Where mail goes instead of a store, while `cloudmail.testing.capture` is on."""

_BYTES_IN_ONE_PUT = 8 * 1024 * 1024


class EmailClient:
    """Queues mail. Making one touches no network, and it may be shared between threads and across `fork()`."""

    def __init__(
        self,
        store: str | Engine | None = None,
        *,
        queue: str | None = None,
        credential: TokenCredential | None = None,
        templates: str | os.PathLike[str] | None = None,
        ledger: bool | None = None,
        max_size: int | None = None,
    ) -> None:
        self._queue = setting("queue", queue, settings.queue_name, "cloudmail")
        self._has_ledger = setting("ledger", ledger, settings.truth, True)
        self._max_size = setting("max_size", max_size, settings.whole_number(1), MAX_SIZE)
        self._renderer = Renderer(templates, max(self._max_size, MAX_SIZE))
        if captured is not None:  # Nothing is stored, so the default will do even on a host that loses files.
            store = settings.given_or_environment("store", store) or DEFAULT_STORE
        self._store = open_store(store, self._queue, credential, ledger=self._has_ledger)

    def send(
        self,
        message: MailMessage | Message,
        *,
        priority: Priority = "normal",
        send_at: When | None = None,
        expires_at: When | None = None,
        idempotency_key: str | None = None,
        transaction: Transaction | None = None,
        render: Literal["now", "dispatch"] = "now",
    ) -> str:
        """Store the mail and return its id. With `transaction`, it is stored when the caller commits.

        `send_at` and `expires_at` are aware datetimes, or timedeltas from now. A mail whose `idempotency_key` the
        queue has seen is ignored, and gets the first one's id.
        """
        with send_span(self._queue) as trace:
            mail = self._pack(message, Options(priority, send_at, expires_at, render), idempotency_key, trace)
            self._put([mail], transaction)
        return mail.header.id

    def send_many(
        self,
        messages: Iterable[MailMessage | Message],
        *,
        priority: Priority = "normal",
        send_at: When | None = None,
        expires_at: When | None = None,
        idempotency_key: Callable[[Any], str | None] | None = None,
        transaction: Transaction | None = None,
        render: Literal["now", "dispatch"] = "now",
    ) -> list[str]:
        """As `send`, for any number of mails, read a few at a time. `idempotency_key` is a function of the message.

        An error's `ids` are those of the mails that were stored before it.
        """
        options = Options(priority, send_at, expires_at, render)
        if idempotency_key is not None and not callable(idempotency_key):
            raise InvalidMessageError("for send_many, idempotency_key must be a function that gives each mail's key")
        if isinstance(messages, MailMessage | Message):
            raise InvalidMessageError("send_many takes an iterable of messages: for one, use send")
        key_of = idempotency_key or (lambda _: None)
        stored: list[str] = []
        try:
            with send_span(self._queue) as trace:
                mails = (self._pack(message, options, key_of(message), trace) for message in messages)
                for group in _groups(mails, self._store.put_size):
                    self._put(group, transaction)
                    stored += (mail.header.id for mail in group)
        except CloudMailError as error:
            error.ids = stored
            raise
        return stored

    def send_campaign(
        self,
        name: str,
        messages: Iterable[MailMessage],
        *,
        priority: Priority = "low",
        send_at: When | None = None,
        expires_at: When | None = None,
    ) -> CampaignResult:
        """Queue one mail for each address that is new to the campaign, so it is safe to run again after any fault.

        After a cancel, it queues the new content for all who have not had the old. Each message has one recipient.
        """
        from cloudmail.features.campaigns.composing import Composer, recipient_of  # Its ciphers are slow to import.
        from cloudmail.features.campaigns.sending import Run

        name = checked_name(name)
        ids.require_ledger("a campaign", self._has_ledger)
        if isinstance(messages, MailMessage | Message):
            raise InvalidMessageError("send_campaign takes an iterable of messages, one for each recipient")
        options, composer = (
            Options(priority, send_at, expires_at, "now", name).fixed_at(time.time()),
            Composer(self._queue, self._renderer),
        )
        if captured is None:
            with send_span(self._queue) as trace:
                return Run(self._store, name, options, composer, self._max_size, time, time.sleep).send(messages, trace)
        given, seen = 0, set()
        for message in messages:
            given += 1
            if (mail_id := member_id(person_id(id_prefix(self._queue, name), recipient_of(message)), 0)) not in seen:
                seen.add(mail_id)
                pack(composed := composer.compose(message, mail_id), mail_id, options, time.time(), self._max_size, {})
                captured.append(composed)
        return CampaignResult(len(seen), given - len(seen))

    async def send_async(
        self,
        message: MailMessage | Message,
        *,
        priority: Priority = "normal",
        send_at: When | None = None,
        expires_at: When | None = None,
        idempotency_key: str | None = None,
        transaction: Transaction | AsyncSession | async_scoped_session[Any] | AsyncConnection | None = None,
        render: Literal["now", "dispatch"] = "now",
    ) -> str:
        """As `send`, without blocking the event loop. `transaction` may be an `AsyncSession` or `AsyncConnection`."""
        options = Options(priority, send_at, expires_at, render)
        with send_span(self._queue) as trace:
            mail = await asyncio.to_thread(self._pack, message, options, idempotency_key, trace)
            if registry := getattr(transaction, "registry", None):
                transaction = registry()  # A scoped session stands for another session in every other thread or task.
            if run_sync := getattr(transaction, "run_sync", None):
                await run_sync(lambda inner: self._put([mail], inner))
            else:
                await asyncio.to_thread(self._put, [mail], transaction)
        return mail.header.id

    def status(self, id: str) -> MailRecord | None:
        """None where there is no record. On Azure there is none until a dispatcher has seen the mail."""
        ids.require_ledger("status", self._has_ledger, id)
        return events.status(self._store, id) if ids.is_id(id) and captured is None else None

    def cancel(self, id: str) -> bool:
        """True if nobody has received the mail and nobody will. False while a dispatcher holds it."""
        ids.require_ledger("cancel", self._has_ledger, id)
        return ids.is_id(id) and captured is None and self._store.cancel(id)

    def setup(self) -> None:
        """Create what the store needs, and upgrade one that an earlier release made.

        Only `transaction=` and senders who may not create things depend on this. If the upgrade is not allowed, that
        is a warning, since sending needs none.
        """
        if captured is None:
            try:
                self._store.setup()
            except MigrationError as error:
                logger.warning("%s", error)

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"EmailClient({self._store.name!r}, queue={self._queue!r})"

    def _pack(self, given: object, options: Options, key: str | None, trace: dict[str, str]) -> StoredMail:
        message = MailMessage.from_mime(given) if isinstance(given, Message) else given
        if not isinstance(message, MailMessage):
            raise InvalidMessageError(
                f"a message is a MailMessage or an email.message.Message, not {type(given).__name__}"
            )
        now = time.time()
        if key is None:
            mail_id = ids.new_id(now) if self._has_ledger else ids.UNTRACKED + ids.new_id(now)
        else:
            ids.require_ledger("idempotency_key", self._has_ledger)
            mail_id = ids.keyed_id(self._queue, checked_key(key))
        if options.render == "now":
            message = self._renderer.render(message)
        mail = pack(message, mail_id, options, now, self._max_size, trace)
        if captured is not None:
            captured.append(self._renderer.render(message))
        return mail

    def _put(self, mails: list[StoredMail], transaction: object) -> None:
        if captured is None:
            self._store.put(mails, transaction)


def _groups(mails: Iterator[StoredMail], most: int) -> Iterator[list[StoredMail]]:
    """If a mail is refused, those before it are still handed out, so that what is stored is always a prefix."""
    group: list[StoredMail] = []
    size = 0
    try:
        for mail in mails:
            group.append(mail)
            size += len(mail.payload)
            if len(group) >= most or size >= _BYTES_IN_ONE_PUT:
                yield group
                group, size = [], 0
    except Exception:
        if group:
            yield group
        raise
    if group:
        yield group
