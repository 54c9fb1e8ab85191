"""Putting the bounce and complaint mails of a mailbox, or of files, on the records of every queue."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from hashlib import sha256
from pathlib import Path

from cloudmail.bounces import files, imap
from cloudmail.bounces.files import Fetched
from cloudmail.features import bounces, documents
from cloudmail.features.bounces import Outcome
from cloudmail.features.queues import Queues
from cloudmail.operations.admins import open_named_store
from cloudmail.stores.base import Store


def record_mailbox(store: str | None, queue: str | None, url: str) -> Iterator[tuple[str, Outcome]]:
    """Record the mails that are new in an IMAP folder, and yield each one's name and what came of it."""
    return _record(store, queue, partial(_new_mails, url))


def record_files(store: str | None, queue: str | None, paths: Sequence[str]) -> Iterator[tuple[str, Outcome]]:
    """Do the same for files, Maildirs and mboxes. `-` is standard input."""
    return _record(store, queue, lambda _: (mail for path in paths for mail in _mails_in(path)))


def _new_mails(url: str, store: Store) -> Iterator[Fetched]:
    mailbox = imap.parse_mailbox(url)
    key = "imap:" + sha256(f"{mailbox.user} {mailbox}".encode(errors="replace")).hexdigest()[:16]
    known = documents.read(store.documents, key, imap.Position)
    return imap.new_mails(mailbox, known, partial(documents.write, store.documents, key))


def _mails_in(path: str) -> Iterator[Fetched]:
    return files.in_stream("standard input", sys.stdin.buffer) if path == "-" else files.in_path(Path(path))


def _record(
    store: str | None, queue: str | None, fetch: Callable[[Store], Iterable[Fetched]]
) -> Iterator[tuple[str, Outcome]]:
    with closing(open_named_store(store, queue)) as opened, closing(Queues(opened)) as queues:
        opened.maintenance.require_existing()
        for mail in fetch(opened):
            if mail.problem:
                yield mail.name, Outcome(why_ignored=mail.problem, is_damaged=True)
            else:
                yield mail.name, bounces.record_notice(queues, mail.data, time.time())
