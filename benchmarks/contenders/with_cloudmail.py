"""cloudmail, with its default settings."""

import os
import sys
import time

from benchmarks.contenders import sample
from benchmarks.contenders.base import Queue
from cloudmail import Attachment, EmailClient, EmailDispatcher, MailMessage
from cloudmail.cli import dispatch
from cloudmail.stores.tuning import Tuning
from cloudmail.stores.urls import open_store


class Cloudmail(Queue):
    def __init__(self, store, queue, ledger):
        self._store = store
        self._queue = queue
        self._client = EmailClient(store, queue=queue, ledger=ledger)

    def set_up(self):
        self._client.setup()

    def send(self, fields):
        self._client.send(sample_message(fields))

    def work(self, port, threads):
        """The real `cloudmail-dispatch`, which logs a line for each mail."""
        options = {"store": self._store, "queue": self._queue, "relay": _relay(port), "threads": threads}
        sys.argv = ["cloudmail-dispatch", *(f"--{name}={value}" for name, value in options.items())]
        dispatch.run()

    def time_send_many(self, numbers):
        began_at = time.perf_counter()
        self._client.send_many(sample_message(sample.fields(number)) for number in numbers)
        return time.perf_counter() - began_at

    def time_campaign(self, numbers, attachment_bytes=0):
        """With unsubscribe links, as a real one has."""
        os.environ.update(CLOUDMAIL_PUBLIC_URL="https://mail.example.com", CLOUDMAIL_SECRET="0" * 32)
        files = [Attachment("brochure.pdf", os.urandom(attachment_bytes))] if attachment_bytes else []
        began_at = time.perf_counter()
        result = self._client.send_campaign("news", (sample_message(sample.fields(n), files) for n in numbers))
        if result.queued != len(numbers):
            raise RuntimeError(f"{result} of {len(numbers)}")
        return time.perf_counter() - began_at

    def shrink_bundles(self, times):
        tuning = Tuning(campaign_group=Tuning.campaign_group // times)
        self._client.close()
        self._client = EmailClient(open_store(self._store, self._queue, tuning=tuning), queue=self._queue)

    def load_attachment(self, size):
        self._attachment = os.urandom(size)

    def deliver(self, number, port):
        """`drain` looks at once, so the time holds no wait for a poll, and the memory is that of both halves."""
        dispatcher = EmailDispatcher(self._store, _relay(port), queue=self._queue)
        began_at = time.monotonic()
        self._client.send(sample_message(sample.fields(number), [Attachment("photos.zip", self._attachment)]))
        dispatcher.drain()
        return began_at


def sample_message(fields, attachments=()):
    return MailMessage(sender=sample.SENDER, attachments=attachments, **fields._asdict())


def _relay(port):
    return f"smtp://127.0.0.1:{port}"
