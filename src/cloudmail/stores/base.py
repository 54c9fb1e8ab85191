"""The private protocol of a store. A store keeps mail and records; the dispatcher decides what happens to them.

Any call may raise `StoreError`, with its effect unknown, and may then be made again.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from cloudmail.model.header import Header, Priority
from cloudmail.model.progress import Progress
from cloudmail.model.query import Query
from cloudmail.model.record import MailRecord, MailState
from cloudmail.payload.frames import StoredMail


class Lease(Protocol):
    """One dispatcher's hold on one mail.

    A write raises `LeaseLostError` if the mail has passed to someone else. Acceptances are recorded even so.
    """

    @property
    def header(self) -> Header: ...

    def load(self) -> bytes:
        """The payload. Raises `UnreadableMailError` if it is missing or altered."""

    def renew(self, seconds: float, progress: Progress | None = None) -> None:
        """Keep the mail hidden for `seconds` from now, and store the `progress` that its next holder would see."""

    def release(self, progress: Progress, delay: float) -> None:
        """Give the mail back, hidden for `delay` seconds."""

    def finish(self, state: MailState, progress: Progress, subject: str | None = None) -> None:
        """Store an ending, and only then take the mail off the queue. `subject` is one that was rendered late."""


@dataclass(frozen=True)
class Document:
    text: str
    version: str


class Documents(Protocol):
    """Small texts that all workers and queues of a store share. A key is ASCII letters, digits, `:` and `-`.

    Both calls raise `NotSetUpError` where the store has no place for documents, or we may not use it.
    """

    def get(self, key: str) -> Document | None: ...

    def put(self, key: str, text: str, replaces: Document | None) -> bool:
        """Write the document if what is stored is still `replaces`. False if someone else wrote first."""


@dataclass(frozen=True)
class Received:
    """What one receive from the store brought."""

    leases: Sequence[Lease]
    is_full: bool
    """As many messages came as were asked for, though some may have been duplicates or not yet due."""
    error: Exception | None = None
    """Why some due mail had to be left on the queue."""


@dataclass(frozen=True)
class Backlog:
    waiting: Mapping[Priority, int]
    """Every mail that has not ended: due, in flight, backing off or scheduled."""
    oldest_due_seconds: float | None


@dataclass(frozen=True)
class Purged:
    records: int = 0
    blobs: int = 0
    note: str | None = None


@dataclass(frozen=True)
class Description:
    place: str
    """Where the mail is kept, for people, and free of secrets."""
    warning: str | None = None


@dataclass(frozen=True)
class Check:
    """One line of `cloudmail doctor`. `run` raises an error that names the fix."""

    name: str
    run: Callable[[], object]


class Store(Protocol):
    """One queue's mail and records."""

    name: str
    """For people, and free of secrets."""
    put_size: int
    """How many mails are worth storing in one call."""

    @property
    def documents(self) -> Documents: ...

    def describe(self) -> Description:
        """Say exactly where the store is. Raises `ConfigurationError` if it can never work here."""

    def require_existing(self) -> None:
        """Raise `ConfigurationError` if looking into the store would create it, as under a mistyped path."""

    def setup(self) -> None:
        """Create what is missing, and migrate what is old. Raises `MigrationError` if only the latter failed."""

    def ping(self) -> None:
        """Raise unless the store answers. It leases nothing."""

    def probe(self) -> None:
        """Raise unless the store could record an outcome now. It costs more than `ping`, and changes nothing."""

    def close(self) -> None:
        """Let go of connections. The next call opens new ones."""

    def put(self, mails: Sequence[StoredMail], transaction: object = None) -> None:
        """Store every mail, ignoring one whose id is taken."""

    def due_priorities(self) -> Collection[Priority] | None:
        """Tell where mail is due, cheaply enough to be asked many times a second. None if the store cannot."""

    def receive(self, priority: Priority, limit: int, seconds: float) -> Received:
        """Lease up to `limit` due mails for `seconds`."""

    def status(self, mail_id: str) -> MailRecord | None: ...

    def cancel(self, mail_id: str) -> bool: ...

    def retry(self, mail_id: str) -> bool:
        """Queue a failed mail again. False if there is no such failed mail."""

    def failed_ids(self) -> Iterator[str]: ...

    def records(self, query: Query) -> Iterator[MailRecord]:
        """The newest first."""

    def backlog(self) -> Backlog: ...

    def count_failed(self) -> int: ...

    def purge(self, older_than: float, *, failed: bool, outwait_leases: Callable[[], bool]) -> Iterator[Purged]:
        """Delete what ended long ago, a small batch for each item yielded.

        `outwait_leases` waits for one visibility timeout, and gives False if it was interrupted.
        """

    def checks(self) -> Iterator[Check]: ...
