"""A client, the dispatchers on its queue, and a relay that does as it is told."""

import logging
import random
import time
from dataclasses import dataclass, replace

from cloudmail import Attachment, EmailClient, EmailDispatcher, MailMessage, OutgoingMail
from cloudmail.stores.urls import open_store
from tests.support.script import Script
from tests.support.waiting import wait_until

ANN, BOB, EVA = "ann@example.com", "bob@example.com", "eva@example.com"
PATIENCE = 60


def mail(subject="Hello", **fields):
    return MailMessage(**{"sender": "shop@example.com", "to": ANN, "subject": subject, "text": "Hi", **fields})


def large_mail(subject="Large", **fields):
    """Too large for a queue message, and for a row of the SQL outbox."""
    return mail(subject, attachments=[Attachment("noise.bin", random.Random(0).randbytes(100_000))], **fields)


def about(*subjects):
    return lambda outgoing: outgoing.message.subject in subjects


def logged(caplog, level=logging.WARNING):
    return [record.getMessage() for record in caplog.records if record.name == "cloudmail" and record.levelno >= level]


def wait_for_line(caplog, text):
    wait_until(lambda: any(text in line for line in logged(caplog, logging.DEBUG)), PATIENCE, what=repr(text))


@dataclass
class Call:
    mail: OutgoingMail
    time: float


class Relay:
    """An action is an exception to raise, a result to return, or a function of the mail that gives one of those."""

    def __init__(self):
        self.calls = []
        self.accepted = []
        self.closed = 0
        self._script = Script()

    def on(self, action, *, when=None, times=None):
        return self._script.add(action, when, times)

    def relay(self, outgoing):
        self.calls.append(Call(outgoing, time.time()))
        outcome = self._script.play(outgoing)
        if isinstance(outcome, BaseException):
            raise outcome
        self.accepted.append(outgoing.message.subject)
        return outcome

    def close(self):
        self.closed += 1

    @property
    def subjects(self):
        """Of every call, accepted or not."""
        return [call.mail.message.subject for call in self.calls]

    def wait_for_calls(self, count):
        wait_until(lambda: len(self.calls) >= count, PATIENCE, what=f"{count} relay calls")


class Rig:
    def __init__(self, url, queue):
        self.url = url
        self.queue = queue
        self.client = EmailClient(url, queue=queue)
        self.store = self.client._store
        self._target = url
        self._dispatchers = []

    def tune(self, **changes):
        """Open the store anew, for the client and later dispatchers, with these of its waits and sizes changed."""
        self.store.close()
        self.store = self._target = open_store(self.url, self.queue, tuning=replace(self.store.tuning, **changes))
        self.client = EmailClient(self.store, queue=self.queue)

    def send(self, subject="Hello", **options):
        return self.client.send(mail(subject), **options)

    def send_many(self, count, subject="Bulk", **options):
        return self.client.send_many((mail(subject) for _ in range(count)), **options)

    def dispatcher(self, relay, *, url=None, **options):
        self._dispatchers.append(EmailDispatcher(url or self._target, relay, queue=self.queue, **options))
        return self._dispatchers[-1]

    def start(self, relay, **options):
        dispatcher = self.dispatcher(relay, **options)
        dispatcher.start()
        return dispatcher

    def drain(self, relay, **options):
        return self.dispatcher(relay, **options).drain(PATIENCE)

    def record(self, mail_id):
        return self.client.status(mail_id)

    def state(self, mail_id):
        record = self.record(mail_id)
        return record and record.state

    def wait_for(self, state, *ids):
        """The records of these mails, each once it is in `state`."""
        for mail_id in ids:
            wait_until(lambda id=mail_id: self.state(id) == state, PATIENCE, what=f"{mail_id} to be {state}")
        return [self.record(mail_id) for mail_id in ids]

    def waiting(self):
        return sum(self.store.records.backlog().waiting.values())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for dispatcher in self._dispatchers:
            dispatcher.stop(5)
        self.client.close()
        self.store.close()
