"""`cloudmail bounces`."""

from dataclasses import dataclass, field
from typing import Annotated

import typer
from typer import Argument

from cloudmail.cli import output
from cloudmail.cli.program import FAILED, Imap, Json, Queue, Store, has_ledger, remark
from cloudmail.errors import ConfigurationError
from cloudmail.model.ids import require_ledger
from cloudmail.scrub import printable
from cloudmail.settings import given_or_environment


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
    from cloudmail.operations.bounces import record_files, record_mailbox  # Its patterns are slow to compile.

    url = imap if paths else given_or_environment("imap", imap)
    if bool(paths) == bool(url):
        raise ConfigurationError("give either the paths of mails, or - for standard input, or --imap")
    require_ledger("bounces", has_ledger())
    tally = _Tally()
    for name, outcome in record_mailbox(store, queue, url) if url else record_files(store, queue, paths or []):
        tally.mails += 1
        if outcome.is_damaged:
            tally.unreadable[name] = outcome.why_ignored or ""
            remark(f"{name} cannot be read: {outcome.why_ignored}")
            continue
        lines = [f"ignored, since {outcome.why_ignored}"] if outcome.why_ignored else []
        tally.ignored += len(lines)
        for event, is_new in outcome.recorded:
            tally.events, tally.repeats = tally.events + is_new, tally.repeats + (not is_new)
            lines.append(f"{event.kind} {event.recipient}{'' if is_new else ', already recorded'}")
        for line in () if as_json else lines:
            print(printable(f"{name}: {line}"))
    print(output.as_json(tally) if as_json else _summary(tally))
    if tally.unreadable:
        raise typer.Exit(FAILED)


def _summary(tally: _Tally) -> str:
    others = {"already recorded": tally.repeats, "ignored": tally.ignored, "unreadable": len(tally.unreadable)}
    counts = [
        output.count(tally.events, "new event"),
        *(f"{count:,} {name}" for name, count in others.items() if count),
    ]
    return f"Read {output.count(tally.mails, 'mail')}: {', '.join(counts)}."
