"""`cloudmail bounces`."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from cloudmail.cli import output
from cloudmail.cli.program import FAILED, Json, Queue, Store, has_ledger, open_named_store, remark
from cloudmail.errors import ConfigurationError
from cloudmail.features.queues import Queues
from cloudmail.model.ids import require_ledger
from cloudmail.scrub import printable
from cloudmail.settings import given_or_environment
from cloudmail.stores import base

if TYPE_CHECKING:
    from cloudmail.bounces.files import Fetched

Imap = Annotated[
    str | None, Option(metavar="URL", help="imaps://USER@HOST/FOLDER. The password is CLOUDMAIL_IMAP_PASSWORD.")
]


@dataclass
class _Tally:
    mails: int = 0
    events: int = 0
    repeats: int = 0
    ignored: int = 0
    unreadable: dict[str, str] = field(default_factory=dict)


def bounces(
    paths: Annotated[list[str] | None, Argument(metavar="[PATH]...", help="Files, Maildirs, mboxes, or -.")] = None,
    imap: Imap = None,
    as_json: Json = False,
    store: Store = None,
    queue: Queue = None,
) -> None:
    """Put bounce and complaint mails on the records of every queue. It changes no mailbox, and is safe to repeat."""
    from cloudmail.features.bounces import Outcome, record_notice

    url = imap if paths else given_or_environment("imap", imap)
    if bool(paths) == bool(url):
        raise ConfigurationError("give either the paths of mails, or - for standard input, or --imap")
    require_ledger("bounces", has_ledger())
    tally = _Tally()
    with closing(open_named_store(store, queue)) as opened, closing(Queues(opened)) as queues:
        opened.maintenance.require_existing()
        for mail in _over_imap(url, opened) if url else _in_paths(paths or []):
            outcome = Outcome((), mail.problem, True) if mail.problem else record_notice(queues, mail.data, time.time())
            tally.mails += 1
            if outcome.is_damaged:
                tally.unreadable[mail.name] = outcome.why_ignored or ""
                remark(f"{mail.name} cannot be read: {outcome.why_ignored}")
                continue
            lines = [f"ignored, since {outcome.why_ignored}"] if outcome.why_ignored else []
            tally.ignored += len(lines)
            for event, is_new in outcome.recorded:
                tally.events, tally.repeats = tally.events + is_new, tally.repeats + (not is_new)
                lines.append(f"{event.kind} {event.recipient}{'' if is_new else ', already recorded'}")
            for line in () if as_json else lines:
                print(printable(f"{mail.name}: {line}"))
    print(output.as_json(tally) if as_json else _summary(tally))
    if tally.unreadable:
        raise typer.Exit(FAILED)


def _over_imap(url: str, store: base.Store) -> "Iterator[Fetched]":
    from cloudmail.bounces import imap

    return imap.new_mails(imap.parse_mailbox(url), store.documents)


def _in_paths(paths: list[str]) -> "Iterator[Fetched]":
    from cloudmail.bounces import files

    for path in paths:
        yield from files.in_stream("standard input", sys.stdin.buffer) if path == "-" else files.in_path(Path(path))


def _summary(tally: _Tally) -> str:
    others = {"already recorded": tally.repeats, "ignored": tally.ignored, "unreadable": len(tally.unreadable)}
    counts = [
        output.count(tally.events, "new event"),
        *(f"{count:,} {name}" for name, count in others.items() if count),
    ]
    return f"Read {output.count(tally.mails, 'mail')}: {', '.join(counts)}."
