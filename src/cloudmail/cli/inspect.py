"""The commands that look: `status`, `list` and `stats`."""

from typing import Annotated

import typer
from typer import Argument, Option

from cloudmail.cli import output, values
from cloudmail.cli.program import FAILED, Json, Queue, Store, existing_store, remark
from cloudmail.errors import ConfigurationError
from cloudmail.mail.address import parse_address
from cloudmail.model.ids import is_id
from cloudmail.model.query import Query
from cloudmail.model.record import MailState

_TABLE_LIMIT = 50


def status(
    id: Annotated[str, Argument(metavar="ID")], as_json: Json = False, store: Store = None, queue: Queue = None
) -> None:
    """Show what has become of a mail."""
    with existing_store(store, queue) as client:
        record = client.status(values.mail_id(id))
    if record is None:
        remark(unknown(values.mail_id(id)))
        raise typer.Exit(FAILED)
    if as_json:
        print(output.as_json(record))
    else:
        output.print_record(record)


def list_mail(
    state: Annotated[MailState | None, Option(case_sensitive=False)] = None,
    to: Annotated[str | None, Option(metavar="ADDRESS", help="A recipient, in any letter case.")] = None,
    tag: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Repeat it for more.")] = None,
    since: Annotated[str | None, Option(metavar="WHEN", help="A duration such as 2h, or a date or time.")] = None,
    limit: Annotated[int | None, Option(min=1, max=10**9, metavar="N", help="[default: 50; all with --json]")] = None,
    as_json: Json = False,
    store: Store = None,
    queue: Queue = None,
) -> None:
    """List mail, the newest first."""
    query = Query(
        state=state,
        to=None if to is None else parse_address("--to", to).email,
        tags=values.tags(tag),
        since=values.since(since),
        limit=limit or (None if as_json else _TABLE_LIMIT),
    )
    with existing_store(store, queue) as client:
        if state not in (None, MailState.FAILED) and not client._has_ledger:
            raise ConfigurationError(f"--state {state} needs the ledger: with ledger=False only failed mail is listed")
        records = client._store.records(query)
        if as_json:
            output.print_json_array(records)
        elif not (count := output.print_table(records)):
            print("No mail matches.")
        elif count == _TABLE_LIMIT and limit is None:
            remark(f"These are the newest {count}. --limit shows more.")


def stats(as_json: Json = False, store: Store = None, queue: Queue = None) -> None:
    """Show how much mail waits, for how long, and how much has failed."""
    with existing_store(store, queue) as client:
        backlog, failed = client._store.backlog(), client._store.count_failed()
    age = backlog.oldest_due_seconds
    if as_json:
        print(output.as_json({"waiting": backlog.waiting, "oldest_due_seconds": age, "failed": failed}))
        return
    waiting = {f"waiting, {priority}": count for priority, count in backlog.waiting.items()}
    output.print_fields({**waiting, "oldest due": "none" if age is None else output.duration(age), "failed": failed})


def unknown(mail_id: str) -> str:
    if not is_id(mail_id):
        return f"No record of {mail_id[:80]!r}: a mail's id is the 32 hexadecimal digits that send gave."
    return (
        f"No record of {mail_id}: it is in another store or queue, was purged or rolled back, "
        "or, on Azure, no dispatcher has seen it yet."
    )
