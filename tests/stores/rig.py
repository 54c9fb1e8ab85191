"""A client and its store, with the dispatcher's part played by hand."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from azure.storage.queue import ResourceTypes, generate_account_sas

from cloudmail import Attachment, EmailClient, EmailDispatcher, MailMessage, MailState
from cloudmail.errors import LeaseLostError
from cloudmail.model.query import Query
from cloudmail.payload.frames import open_payload
from cloudmail.stores.base import Settlement
from cloudmail.stores.urls import open_store

ANN, BOB, EVA = "ann@example.com", "bob@example.com", "eva@example.com"
HOUR, DAY = 3600, 86400


def mail(**fields):
    return MailMessage(**{"sender": "shop@example.com", "to": ANN, "subject": "Hello", "text": "Hi", **fields})


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def large_mail(size=100_000, seed=0, **fields):
    """By default too large for a queue message, and for a row of the SQL outbox."""
    return mail(attachments=[Attachment("noise.bin", noise(size, seed))], **fields)


class Held:
    """A lease, with a method for each kind of settlement. Those raise if it is not stored."""

    def __init__(self, store, lease):
        self._store, self._lease = store, lease

    def __getattr__(self, name):
        return getattr(self._lease, name)

    def renew(self, seconds, progress=None):
        self._settle(MailState.PROCESSING, progress, seconds) if progress else self._lease.renew(seconds)

    def release(self, progress, delay):
        self._settle(MailState.PENDING, progress, delay)

    def finish(self, state, progress, summary=None):
        self._settle(state, progress, 0, summary)

    def _settle(self, *fields):
        [result] = self._store.waiting.settle([Settlement(self._lease, *fields)])
        if result is not True:
            raise result or LeaseLostError


def opened(lease):
    return open_payload(lease.header, lease.load()).message


def tried(lease, outcomes, **changes):
    """The lease's progress after one more relay call."""
    progress = lease.header.progress
    return progress.but(outcomes=outcomes, attempts=progress.attempts + 1, **changes)


def deliver(lease):
    lease.finish(MailState.SENT, tried(lease, "s" * len(lease.header.progress.outcomes)))


def fail(lease, reason="550 No"):
    lease.finish(MailState.FAILED, tried(lease, lease.header.progress.outcomes, last_error=reason))


def lapse(lease):
    """End the lease now, as the death of its holder would in time."""
    lease.renew(0)


def is_creation(call):
    is_queue_or_container = call.service != "table" and call.method == "PUT" and call.path.count("/") == 1
    return is_queue_or_container or call.path == "/Tables"


def attachment(received):
    [part] = received.message.iter_attachments()
    return part.get_content()


def signed(account, permission, services="bqt"):
    """A connection string with a shared access signature in place of the key."""
    kinds = ResourceTypes(service=True, container=True, object=True)
    expiry = datetime.now(UTC) + timedelta(hours=1)
    signature = generate_account_sas(account.name, account.key, kinds, permission, expiry, services=services)
    return f"{account.keyless_connection_string};SharedAccessSignature={signature}"


class Rig:
    def __init__(self, url, queue, **options):
        self.url = url
        self.queue = queue
        self.client = EmailClient(url, queue=queue, **options)
        self.store = self.client._store

    def tune(self, **changes):
        """Open the store anew, with these of its waits and sizes changed."""
        self.close()
        self.store = open_store(self.url, self.queue, tuning=replace(self.store.tuning, **changes))
        self.client = EmailClient(self.store, queue=self.queue)
        return self

    def close(self):
        self.client.close()
        self.store.close()

    def send(self, message=None, **options):
        return self.client.send(message or mail(), **options)

    def due(self, priority="normal", limit=32):
        batch = self.store.waiting.receive(priority, limit, 600)
        if batch.error:
            raise batch.error
        return [Held(self.store, lease) for lease in batch.leases]

    def take(self, priority="normal"):
        [lease] = self.due(priority, limit=1)
        return lease

    def state(self, mail_id):
        record = self.client.status(mail_id)
        return record and record.state

    def listed(self, **filters):
        return [record.id for record in self.store.records.find(Query(**{"limit": 100, **filters}))]

    def failed_ids(self):
        return [record.id for record in self.store.records.find(Query(state=MailState.FAILED))]

    def waiting(self):
        return sum(self.store.records.backlog().waiting.values())

    def purge(self, older_than=0, *, failed=False, outwait_leases=lambda: True):
        return list(self.store.maintenance.purge(older_than, failed=failed, outwait_leases=outwait_leases))

    def drain(self, relay, **options):
        return EmailDispatcher(self.url, relay, queue=self.queue, **options).drain(timeout=120)

    def skip_ahead(self, seconds):
        """Move the Azure store's clock on. Azurite's own stays where it is."""
        clock = self.store.resources.clock
        self.store.resources.clock = lambda: clock() + seconds

    def execute(self, statement):
        """Run SQL behind the store's back."""
        with self.store._database.begin(patient=True) as connection:
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None
