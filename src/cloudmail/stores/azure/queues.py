"""The three queues, one for each priority."""

import logging
import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from azure.storage.queue import QueueProperties

from cloudmail.errors import LeaseLostError
from cloudmail.model.header import Header, Priority
from cloudmail.stores.azure.api import AzureApi, RefusedError, queue_for

logger = logging.getLogger("cloudmail")

MAX_RECEIVE = 32
MAX_HIDING = 7 * 86400
PROBE = "cloudmail doctor"
"""The text of the message with which `cloudmail doctor` tries its permissions."""


@dataclass(frozen=True)
class QueueMessage:
    id: str
    receipt: str = field(repr=False)
    dequeue_count: int
    text: str = field(repr=False)
    inserted_at: float
    """In whole seconds, by the account's clock."""

    def stored_at(self, header: Header) -> float:
        """Take the sender's time if it lies within the queue's second, and else the nearest that does."""
        return min(max(header.queued_at, self.inserted_at), self.inserted_at + 0.999)


class Queue:
    def __init__(self, api: AzureApi, priority: Priority) -> None:
        self._api = api
        self.priority = priority
        self.name = queue_for(api.name, priority)
        self.has_bundles = False
        """Whether the last receive brought a campaign's mails, of which one message has many."""
        self._may_create = True

    def create(self) -> None:
        self._api.create(f"queue {self.name}", self._api.clients.queues[self.priority].create_queue)

    def put(self, text: str, *, hidden_for: int | None = None, lives_for: int = -1) -> QueueMessage:
        client = self._api.clients.queues[self.priority]
        put = partial(client.send_message, text, visibility_timeout=hidden_for, time_to_live=lives_for)
        message = self._api.call(f"add to queue {self.name}", put, create=self.create)
        return _message(message, text)

    def receive(self, limit: int, seconds: float) -> list[QueueMessage]:
        def first_page() -> list[QueueMessage]:
            client = self._api.clients.queues[self.priority]
            pages = client.receive_messages(messages_per_page=limit, visibility_timeout=_whole(seconds)).by_page()
            return [_message(message, message.content or "") for message in next(pages, ())]

        try:
            return self._api.call(f"receive from queue {self.name}", first_page)
        except RefusedError as error:
            if error.code != "QueueNotFound":
                raise
        self._create_if_allowed()
        return []

    def hide(self, message_id: str, receipt: str, seconds: float, text: str | None) -> str:
        """Returns the new receipt. If the answer is lost the receipt is too, and with it the lease."""
        client = self._api.clients.queues[self.priority]
        update = partial(client.update_message, message_id, receipt, text, visibility_timeout=_whole(seconds))
        try:
            return self._api.call(f"update a message in queue {self.name}", update).pop_receipt or ""
        except RefusedError as error:
            raise (LeaseLostError() if _is_stale(error) else error) from None

    def delete(self, message_id: str, receipt: str) -> bool:
        """False if it is gone already or someone else has received it. Azure answers both alike."""
        delete = partial(self._api.clients.queues[self.priority].delete_message, message_id, receipt)
        try:
            self._api.call(f"delete from queue {self.name}", delete)
        except RefusedError as error:
            if _is_stale(error):
                return False
            raise
        return True

    def peek(self) -> list[str]:
        """The text of the first visible messages."""
        peek = partial(self._api.clients.queues[self.priority].peek_messages, MAX_RECEIVE)
        messages = self._api.read(f"peek at queue {self.name}", peek)
        return [message.content or "" for message in messages or ()]

    def count(self) -> int:
        """Hidden messages count too."""
        properties = self._properties()
        return (properties and properties.approximate_message_count) or 0

    def exists(self) -> bool:
        return self._properties() is not None

    def _properties(self) -> QueueProperties | None:
        return self._api.read(f"count queue {self.name}", self._api.clients.queues[self.priority].get_queue_properties)

    def _create_if_allowed(self) -> None:
        """A missing queue holds no mail, so a worker that may not create it has missed nothing."""
        if not self._may_create:
            return
        try:
            self.create()
        except RefusedError as error:
            if error.status == 403:  # Any other refusal passes, such as that of a queue which is being deleted.
                self._may_create = False
                logger.warning("%s", error)


def _message(given: Any, text: str) -> QueueMessage:
    inserted_at = given.inserted_on.timestamp()
    return QueueMessage(given.id, given.pop_receipt or "", given.dequeue_count or 1, text, inserted_at)


def _whole(seconds: float) -> int:
    return min(math.ceil(seconds), MAX_HIDING)


def _is_stale(error: RefusedError) -> bool:
    return error.is_missing or error.code == "PopReceiptMismatch"
