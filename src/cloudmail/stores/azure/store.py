"""The Azure store: three queues, a container for what does not fit, and a table as the ledger."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cloudmail.errors import ConfigurationError, NewerFormatError, UnreadableMailError
from cloudmail.model import transitions
from cloudmail.model.erasure import Erasure
from cloudmail.model.header import Priority
from cloudmail.model.ids import is_from_time, is_tracked
from cloudmail.model.progress import LAST_TIME
from cloudmail.model.query import Query
from cloudmail.model.record import ERASED, FINAL, MailRecord, MailState
from cloudmail.model.transitions import Status
from cloudmail.payload.frames import Packed, StoredMail
from cloudmail.stores.azure import housekeeping, listing, receiving, rules
from cloudmail.stores.azure import ticket as tickets
from cloudmail.stores.azure.account import Account
from cloudmail.stores.azure.api import AzureApi
from cloudmail.stores.azure.blobs import overflow_name
from cloudmail.stores.azure.bundle import MemberLease, load_content
from cloudmail.stores.azure.contents import AzureContents
from cloudmail.stores.azure.doctor import azure_checks
from cloudmail.stores.azure.documents import AzureDocuments, LocalDocuments
from cloudmail.stores.azure.failed import Copy
from cloudmail.stores.azure.ledger import Entry
from cloudmail.stores.azure.members import AzureMembers
from cloudmail.stores.azure.resources import Resources
from cloudmail.stores.azure.table import next_second, partitions
from cloudmail.stores.azure.ticket import Pointer, Ticket
from cloudmail.stores.base import Backlog, Check, Description, Documents, Lease, Purged, Received, Settlement, Table

_CANCELS_AT_ONCE = 8


class AzureStore:
    """One queue name in a storage account."""

    put_size = 1
    records_all_waiting_mail = False

    def __init__(
        self,
        account: Account,
        queue: str,
        *,
        ledger: bool = True,
        table: Table = "shared",
        home: AzureApi | None = None,
    ) -> None:
        self.resources = Resources(account, queue, home, has_table=table == "shared")
        self.name = self.resources.api.url
        self.documents: Documents = AzureDocuments(self.resources.api)
        if table != "shared":
            self.documents = LocalDocuments(is_writable=table == "local")
        self.contents = AzureContents(self.resources.blobs)
        self.members = AzureMembers(self.resources, self.cancel)
        self.queue = queue
        self._account = account
        self._table = table
        self._wants_ledger = ledger and table == "shared"

    def queue_names(self) -> set[str]:
        names = partitions(self.resources.api) if self._wants_ledger else ()
        return {name for name in names if re.fullmatch(r"[a-z0-9-]{3,58}", name)}

    def for_queue(self, queue: str) -> "AzureStore":
        return AzureStore(self._account, queue, ledger=self._wants_ledger, table=self._table, home=self.resources.api)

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
        self.documents.get("probe")

    def close(self) -> None:
        self.resources.api.close()

    def put(self, mails: Sequence[StoredMail], transaction: object = None) -> None:
        """The ledger is not written here, so that no half-written pair of row and message can lose a mail."""
        _refuse_transaction(transaction)
        for mail in mails:
            for name, data in mail.contents.items():
                self.contents.put(name, Packed(len(data), bytes(data)), LAST_TIME)
            ticket, payload = Ticket(mail.header, ledger=is_tracked(mail.header.id)), mail.payload
            if not tickets.fits(ticket, payload):
                # The blob stays even if the put fails, since a put whose answer was lost may have been stored.
                pointer = Pointer.to(overflow_name(mail.header.id), payload)
                self.resources.blobs.write(pointer.name, payload)
                ticket, payload = ticket.but(blob=pointer), b""
            self.resources.queues[mail.header.priority].put(tickets.encode(ticket, payload))

    def cutoff(self) -> float:
        if not self.resources.has_table:
            raise ConfigurationError("that needs the table, which CLOUDMAIL_TABLE=false turns off")
        return next_second(self.resources.api)

    def has_had_mail(self) -> bool:
        """The first mail creates its queue, as do a worker and `setup`."""
        return any(queue.exists() for queue in self.resources.queues.values())

    def due_priorities(self) -> None:
        """Every request is billed, and a peek costs as much as a receive."""

    def receive(
        self, priority: Priority, limit: int, seconds: float, screen_before: float = 0, paused: Collection[str] = ()
    ) -> Received:
        return receiving.receive(self.resources, self.resources.queues[priority], limit, seconds, screen_before, paused)

    def write_ahead(self, settlements: Sequence[Settlement]) -> list[Lease]:
        """A failure is left to its lease, which must make a copy first."""
        wanted: dict[MemberLease, Entry] = {}
        for each in settlements:
            if not isinstance(each.lease, MemberLease) or each.state is MailState.FAILED:
                break
            wanted[each.lease] = each.lease.row.settled(Status(each.state, each.progress), each.seconds)
        leases: list[Lease] = []
        for lease, written in zip(wanted, self.resources.ledger.write_bundled(list(wanted.values())), strict=True):
            if isinstance(written, Entry):
                lease.row.entry = written
                leases += [lease] * lease.row.is_ours
        return leases

    def status(self, mail_id: str) -> MailRecord | None:
        """Mail without the ledger has a record only while it has failed."""
        if not is_tracked(mail_id):
            copy = self.resources.failed.get(mail_id)
            return self.resources.failed.record(copy) if copy and not copy.is_retried else None
        entry = self.resources.ledger.get(mail_id)
        return None if entry is None else entry.row.record()

    def cancel(self, mail_id: str, *, frees_key: bool = False, transaction: object = None) -> bool:
        _refuse_transaction(transaction)
        ledger, now = self.resources.ledger, self.resources.clock()
        before, cancel = ledger.get(mail_id), partial(rules.cancel, mail_id=mail_id, now=now)
        if before is None:
            self.resources.index.add([cancel(None)])
        after = ledger.change(mail_id, before, cancel)
        if after and transitions.will_reach_nobody(after.row.status):
            header = after.row.header
            frees_key = frees_key and header.campaign is None and not is_from_time(mail_id, header.created_at)
            if frees_key or after.row.freed_at is not None:
                unseen = partial(rules.cancel_unseen, mail_id=mail_id, now=now, frees_key=frees_key)
                after = ledger.change(mail_id, after, partial(unseen, cutoff=self.cutoff()))
        if after is None or not transitions.will_reach_nobody(after.row.status):
            return False
        if after.row.round or after.row.progress.attempts or after.row.progress.last_error:  # It may have failed once.
            self.resources.failed.delete(mail_id)
        return True

    def cancel_all(self, mail_ids: Sequence[str]) -> None:
        with ThreadPoolExecutor(_CANCELS_AT_ONCE) as pool:
            list(pool.map(self.cancel, mail_ids))

    def erase(self, mail_id: str, erasure: Erasure) -> bool:
        """A message that is still on the queue is deleted when a worker meets it, and finds its row ended."""
        resources = self.resources
        before = resources.ledger.get(mail_id) if is_tracked(mail_id) else None
        if before is not None:
            after = resources.ledger.change(
                mail_id, before, partial(rules.erase, erasure=erasure, now=resources.clock())
            )
            if after is not None and after.row.state not in ERASED:
                return False
            resources.index.remove_terms([before.row], keeping=after.row if after else None)
            if before.row.blob:
                resources.blobs.delete(before.row.blob)
        resources.failed.delete(mail_id)
        return True

    def wipe_free_space(self) -> None:
        """Azure reuses its space by itself."""

    def payload(self, mail_id: str) -> Packed | None:
        """A payload inside a queue message cannot be asked for."""
        if (copy := self.resources.failed.get(mail_id)) and _is_mail(copy) and copy.ticket.blob:
            return Packed(copy.ticket.header.size, self.resources.blobs.load(copy.ticket.blob))
        entry = self.resources.ledger.get(mail_id) if is_tracked(mail_id) and self._wants_ledger else None
        if entry and entry.content:
            return Packed(entry.row.header.size, load_content(self.resources, entry.row.blob, entry.content))
        name = entry.row.blob if entry and entry.row.state not in FINAL else None
        if entry and name and (blob := self.resources.blobs.properties(name)):
            return Packed(entry.row.header.size, self.resources.blobs.read(name, blob.size))
        return None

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
        progress = copy.ticket.header.progress.restarted(self.resources.clock())
        ticket = copy.ticket.with_progress(progress).but(round=last_round + 1, receives=0)
        self.resources.queues[ticket.header.priority].put(tickets.encode(ticket))
        self.resources.failed.mark_retried(copy)
        return True

    def records(self, query: Query) -> Iterator[MailRecord]:
        return listing.newest_first(self.resources, query, ledger=self._wants_ledger)

    def scan(self) -> Iterator[MailRecord]:
        return listing.scan(self.resources, ledger=self._wants_ledger)

    def index_new(self) -> Iterator[int]:
        """A worker indexes each mail as it claims it."""
        return iter(())

    def index_all(self) -> Iterator[int]:
        return self.resources.index.add_missing() if self._wants_ledger else iter(())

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


def _refuse_transaction(transaction: object) -> None:
    if transaction is not None:
        raise ConfigurationError("transaction needs a SQL store: Azure Storage cannot join a database's transaction")


def _is_mail(copy: Copy) -> bool:
    """A foreign message is kept too, but there is nothing in it to send."""
    return copy.ticket.header.size > 0


def _due_times(texts: list[str]) -> Iterator[float]:
    for text in texts:
        try:
            yield tickets.decode(text)[0].header.due_at
        except (UnreadableMailError, NewerFormatError):
            continue
