"""The Azure store: three queues, a container for what does not fit, and a table as the ledger."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from heapq import nlargest
from itertools import chain, islice
from operator import attrgetter

from cloudmail.errors import ConfigurationError, NewerFormatError, NotSetUpError, UnreadableMailError
from cloudmail.model import transitions
from cloudmail.model.header import Priority
from cloudmail.model.ids import is_tracked
from cloudmail.model.query import Query
from cloudmail.model.record import MailRecord, MailState
from cloudmail.payload.frames import StoredMail
from cloudmail.stores.azure import housekeeping, receiving, rules
from cloudmail.stores.azure import ticket as tickets
from cloudmail.stores.azure.account import Account
from cloudmail.stores.azure.blobs import overflow_name
from cloudmail.stores.azure.doctor import azure_checks
from cloudmail.stores.azure.documents import AzureDocuments
from cloudmail.stores.azure.failed import Copy
from cloudmail.stores.azure.resources import Resources
from cloudmail.stores.azure.ticket import Pointer, Ticket
from cloudmail.stores.base import Backlog, Check, Description, Purged, Received

_MOST_TO_SORT = 10_000
_CREATED = attrgetter("created_at")


class AzureStore:
    """One queue name in a storage account."""

    put_size = 1

    def __init__(self, account: Account, queue: str, *, ledger: bool = True) -> None:
        self.resources = Resources(account, queue)
        self.name = self.resources.api.url
        self.documents = AzureDocuments(self.resources.api)
        self._wants_ledger = ledger

    def describe(self) -> Description:
        return Description(self.name)

    def require_existing(self) -> None:
        """Reading creates nothing here."""

    def setup(self) -> None:
        for queue in self.resources.queues.values():
            queue.create()
        self.resources.blobs.create()
        if self._wants_ledger:
            self.resources.ledger.create()

    def ping(self) -> None:
        self.resources.queues["normal"].count()

    def probe(self) -> None:
        """Read the queue and the table, which are separate services."""
        self.ping()
        with suppress(NotSetUpError):
            self.documents.get("probe")

    def close(self) -> None:
        self.resources.api.close()

    def put(self, mails: Sequence[StoredMail], transaction: object = None) -> None:
        """The ledger is not written here, so that no half-written pair of row and message can lose a mail."""
        if transaction is not None:
            raise ConfigurationError(
                "transaction needs a SQL store: Azure Storage cannot join a database's transaction"
            )
        for mail in mails:
            ticket, payload = Ticket(mail.header, ledger=is_tracked(mail.header.id)), mail.payload
            if not tickets.fits(ticket, payload):
                # The blob stays even if the put fails, since a put whose answer was lost may have been stored.
                pointer = Pointer.to(overflow_name(mail.header.id), payload)
                self.resources.blobs.write(pointer.name, payload)
                ticket, payload = ticket.but(blob=pointer), b""
            self.resources.queues[mail.header.priority].put(tickets.encode(ticket, payload))

    def due_priorities(self) -> None:
        """Every request is billed, and a peek costs as much as a receive."""

    def receive(self, priority: Priority, limit: int, seconds: float) -> Received:
        return receiving.receive(self.resources, self.resources.queues[priority], limit, seconds)

    def status(self, mail_id: str) -> MailRecord | None:
        entry = self.resources.ledger.get(mail_id)
        return None if entry is None else entry.row.record()

    def cancel(self, mail_id: str) -> bool:
        before = self.resources.ledger.get(mail_id)
        after = self.resources.ledger.change(
            mail_id, before, partial(rules.cancel, mail_id=mail_id, now=self.resources.clock())
        )
        if after is None or not transitions.will_reach_nobody(after.row.status):
            return False
        if after.row.round or after.row.progress.attempts or after.row.progress.last_error:  # It may have failed once.
            self.resources.failed.delete(mail_id)
        return True

    def retry(self, mail_id: str) -> bool:
        """Only put a message that points at the copy. The dispatcher that receives it takes the row over."""
        copy = self.resources.failed.get(mail_id)
        if copy is None or not _is_mail(copy):
            return False
        last_round = copy.ticket.round
        if entry := self.resources.ledger.get(mail_id) if copy.ticket.ledger else None:
            if entry.row.state is not MailState.FAILED:
                return False
            last_round = entry.row.round
        elif copy.is_retried:
            return False
        ticket = copy.ticket.with_progress(copy.ticket.header.progress.restarted()).but(
            round=last_round + 1, receives=0
        )
        self.resources.queues[ticket.header.priority].put(tickets.encode(ticket))
        self.resources.failed.mark_retried(copy)
        return True

    def failed_ids(self) -> Iterator[str]:
        return (copy.id for copy in self.resources.failed.unretried() if _is_mail(copy))

    def records(self, query: Query) -> Iterator[MailRecord]:
        """Tables sort only by key, so without a limit, more records than memory should hold come in no order."""
        found = filter(query.matches, chain(self._rows(query), self._copies(query)))
        if query.limit is not None:
            return iter(nlargest(query.limit, found, key=_CREATED))
        return chain(sorted(islice(found, _MOST_TO_SORT), key=_CREATED, reverse=True), found)

    def backlog(self) -> Backlog:
        waiting = {priority: queue.count() for priority, queue in self.resources.queues.items()}
        texts = [
            text for priority, queue in self.resources.queues.items() if waiting[priority] for text in queue.peek()
        ]
        now = self.resources.clock()
        return Backlog(waiting, max((now - due_at for due_at in _due_times(texts) if due_at <= now), default=None))

    def count_failed(self) -> int:
        return sum(1 for _ in self.resources.failed.unretried())

    def purge(self, older_than: float, *, failed: bool, outwait_leases: Callable[[], bool]) -> Iterator[Purged]:
        return housekeeping.purge(self.resources, older_than, outwait_leases, failed=failed, ledger=self._wants_ledger)

    def checks(self) -> Iterator[Check]:
        return azure_checks(self.resources, ledger=self._wants_ledger)

    def _rows(self, query: Query) -> Iterator[MailRecord]:
        if query.state is MailState.FAILED or not self._wants_ledger:
            return
        conditions = [f"state eq '{query.state}'"] if query.state else []
        conditions += [f"created_at ge {query.since - 1:.3f}"] if query.since else []
        for page in self.resources.ledger.pages(*conditions):
            yield from (entry.row.record() for entry in page)

    def _copies(self, query: Query) -> Iterator[MailRecord]:
        """Failed mail is listed from its copies, which are there with or without the ledger."""
        if query.state not in (None, MailState.FAILED):
            return iter(())
        rows_are_listed = query.state is None and self._wants_ledger
        copies: Iterable[Copy] = (
            copy for copy in self.resources.failed.unretried() if not (copy.ticket.ledger and rows_are_listed)
        )
        if query.limit and not query.to and not query.tags:  # Each record costs a request, so choose them first.
            copies = nlargest(query.limit, copies, key=lambda copy: copy.ticket.header.created_at)
        return map(self.resources.failed.record, copies)


def _is_mail(copy: Copy) -> bool:
    """A foreign message is kept too, but there is nothing in it to send."""
    return copy.ticket.header.size > 0


def _due_times(texts: list[str]) -> Iterator[float]:
    for text in texts:
        try:
            yield tickets.decode(text)[0].header.due_at
        except (UnreadableMailError, NewerFormatError):
            continue
