"""A Django email backend, for `EMAIL_BACKEND` on 5.2 and `MAILERS` on 6.1."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

try:
    from django.core.mail import EmailMessage
    from django.core.mail.backends.base import BaseEmailBackend
    from django.db import connections
except ImportError as error:
    raise ImportError("cloudmail.django needs Django: install cloudmail with its django extra") from error

from cloudmail import settings
from cloudmail.client import EmailClient
from cloudmail.errors import CloudMailError
from cloudmail.mail.message import MailMessage
from cloudmail.mail.stored import PRIORITIES, Priority
from cloudmail.settings import setting

__all__ = ["EmailBackend"]

logger = logging.getLogger("cloudmail")


class EmailBackend(BaseEmailBackend):
    """Queues Django's mail. Inside `atomic()` that happens on commit, which is after the transaction and not in it."""

    def __init__(
        self,
        fail_silently: bool = False,
        *,
        store: str | None = None,
        queue: str | None = None,
        priority: Priority | None = None,
        ledger: bool | None = None,
        credential: object = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.fail_silently = fail_silently
        self._priority: Priority = setting("priority", priority, settings.one_of(*PRIORITIES), PRIORITIES[1])
        environment = tuple(os.environ.get(f"CLOUDMAIL_{name}") for name in ("STORE", "QUEUE", "LEDGER", "MAX_SIZE"))
        self._client = _shared_client(store, queue, ledger, credential, environment)

    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        return sum(self._unless_silenced(partial(self._send, each)) for each in email_messages if each.recipients())

    def _send(self, email_message: EmailMessage) -> None:
        # Django's MIME has no Bcc, and has a new Message-ID each time, so it is built once and given its envelope.
        message = MailMessage.from_mime(
            email_message.message(),
            recipients=[str(recipient) for recipient in email_message.recipients()],
            envelope_sender=str(email_message.from_email),
        )
        queue = partial(self._client.send, message, priority=self._priority)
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


@lru_cache(maxsize=32)
def _shared_client(
    store: str | None, queue: str | None, ledger: bool | None, credential: Any, _: object
) -> EmailClient:
    """Django makes a backend for every mail, and a client is where the connections are."""
    return EmailClient(store, queue=queue, ledger=ledger, credential=credential)
