"""The commands that change things: `retry`, `cancel`, `purge` and `setup`."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

from cloudmail import settings
from cloudmail.cli import output, values
from cloudmail.cli.inspect import unknown
from cloudmail.cli.program import FAILED, Json, Queue, Store, existing_store, remark
from cloudmail.client import EmailClient
from cloudmail.dispatch.options import Options
from cloudmail.errors import ConfigurationError
from cloudmail.model.ids import is_id, is_tracked
from cloudmail.model.record import MailState
from cloudmail.settings import setting


def retry(
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...")] = None,
    every: Annotated[bool, Option("--all", help="Every failed mail in the queue.")] = False,
    as_json: Json = False,
    store: Store = None,
    queue: Queue = None,
) -> None:
    """Queue failed mail again, for all who have not had it. It keeps its id and Message-ID."""
    if bool(ids) == every:
        raise ConfigurationError("give either the ids of failed mails or --all")
    with existing_store(store, queue) as client:
        chosen = _distinct(ids) if ids else client._store.failed_ids()
        _each(chosen, partial(_retry, client), partial(_why_not_retried, client), "retried", as_json)


def cancel(
    ids: Annotated[list[str], Argument(metavar="ID...")],
    as_json: Json = False,
    store: Store = None,
    queue: Queue = None,
) -> None:
    """Stop mail that nobody has received."""
    with existing_store(store, queue) as client:
        _each(_distinct(ids), partial(_cancel, client), partial(_why_not_cancelled, client), "cancelled", as_json)


def purge(
    older_than: Annotated[str | None, Option(metavar="AGE", help="Such as 30d. [default: the retention, 30d]")] = None,
    failed: Annotated[bool, Option("--failed", help="Delete failed mail too, beyond any retry.")] = False,
    visibility_timeout: Annotated[
        str | None, Option(metavar="TIME", help="The dispatchers' own. On Azure, purge waits that long. [default: 60s]")
    ] = None,
    as_json: Json = False,
    store: Store = None,
    queue: Queue = None,
) -> None:
    """Delete the records of mail that ended long ago, and orphaned blobs. Waiting mail is never touched."""
    retention = setting("retention", None, settings.seconds, Options.retention)
    age = setting("older_than", older_than, settings.seconds, retention)
    timeout = setting("visibility_timeout", visibility_timeout, settings.seconds, Options.visibility_timeout)

    def outwait_leases() -> bool:
        remark(f"Waiting {timeout:g} s, so that any message that is still hidden shows itself.")
        time.sleep(timeout)
        return True

    records = blobs = 0
    with existing_store(store, queue) as client:
        for purged in client._store.purge(age, failed=failed, outwait_leases=outwait_leases):
            records, blobs = records + purged.records, blobs + purged.blobs
            if purged.note:
                remark(f"Note: {purged.note}.")
    if as_json:
        print(output.as_json({"records": records, "blobs": blobs}))
    else:
        output.print_fields({"records deleted": records, "blobs deleted": blobs})


def setup(store: Store = None, queue: Queue = None) -> None:
    """Create the tables, queues and container that the store needs, or upgrade them. It is safe to repeat."""
    with EmailClient(store, queue=queue) as client:
        client._store.setup()
        print(f"{client._store.name} is ready.")


def _distinct(ids: list[str]) -> Iterable[str]:
    return dict.fromkeys(map(values.mail_id, ids))


def _each(
    ids: Iterable[str], act: Callable[[str], str | None], why_not: Callable[[str], str], usual: str, as_json: bool
) -> None:
    """Act on each mail. `act` gives the word for what became of it, as a rule `usual`, or None if it was refused."""
    done: dict[str, list[str]] = {usual: []}
    refused: dict[str, str] = {}
    for mail_id in ids:
        if outcome := act(mail_id):
            done.setdefault(outcome, []).append(mail_id)
            if not as_json:
                print(outcome, mail_id)
        else:
            refused[mail_id] = why_not(mail_id)
            remark(refused[mail_id])
    if as_json:
        print(output.as_json({**done, "refused": refused}))
    elif not any(done.values()) and not refused:
        print("There is no failed mail.")
    if refused:
        raise typer.Exit(FAILED)


def _retry(client: EmailClient, mail_id: str) -> str | None:
    return "retried" if is_id(mail_id) and client._store.retry(mail_id) else None


def _cancel(client: EmailClient, mail_id: str) -> str | None:
    """A mail that had expired reaches nobody either, but not by our doing."""
    if not client.cancel(mail_id):
        return None
    record = client.status(mail_id)
    return "expired" if record and record.state is MailState.EXPIRED else "cancelled"


def _why_not_retried(client: EmailClient, mail_id: str) -> str:
    if is_id(mail_id) and not (is_tracked(mail_id) and client._has_ledger):
        return f"{mail_id} is not a failed mail: it is waiting, has gone, or is a foreign message with nothing to send."
    record = client._store.status(mail_id) if is_id(mail_id) else None
    if record is None:
        return unknown(mail_id)
    if record.state is MailState.FAILED:
        return f"{mail_id} has failed, but its copy is gone, so there is nothing to send."
    return f"{mail_id} is {record.state}, and only failed mail can be retried."


def _why_not_cancelled(client: EmailClient, mail_id: str) -> str:
    record = client.status(mail_id)
    if record is None:
        return unknown(mail_id)
    if "sent" in record.recipients.values():
        return f"{mail_id} cannot be cancelled: it was already sent to someone."
    if record.state is MailState.PROCESSING:
        return f"{mail_id} cannot be cancelled now: a dispatcher holds it."
    return f"{mail_id} cannot be cancelled: an attempt was cut short, so someone may have received it."
