"""The commands that are about the store as a whole: `setup`, `purge` and `erase`."""

import logging
from typing import Annotated

from typer import Argument, Option

from cloudmail import settings
from cloudmail.admin import EmailAdmin
from cloudmail.cli import output
from cloudmail.cli.program import Json, Queue, Store, Yes, confirm, existing_admin, open_named_store, remark
from cloudmail.dispatch.options import Options
from cloudmail.mail.address import parse_address
from cloudmail.scrub import printable
from cloudmail.settings import setting


def setup(store: Store = None, queue: Queue = None) -> None:
    """Create what the store needs or upgrade it, and index the queue's records. It is safe to repeat."""
    _show_progress()
    with EmailAdmin(store, queue=queue) as admin:
        admin.setup()
    print(f"{open_named_store(store, queue).name} is ready.")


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
    _show_progress()
    with existing_admin(store, queue) as admin:
        purged = admin.purge(age, failed=failed, visibility_timeout=visibility_timeout)
    for note in purged.notes:
        remark(f"Note: {note}.")
    if as_json:
        print(output.as_json({"records": purged.records, "blobs": purged.blobs}))
    else:
        output.print_fields({"records deleted": purged.records, "blobs deleted": purged.blobs})


def erase(
    address: Annotated[str, Argument(metavar="ADDRESS")],
    yes: Yes = False,
    as_json: Json = False,
    store: Store = None,
    queue: Queue = None,
) -> None:
    """Remove a person from every queue of the store, and cancel their waiting mail. It cannot be undone."""
    email = parse_address("ADDRESS", address).email
    with existing_admin(store, queue) as admin:
        if not yes:
            count = sum(_count_mail(store, name, email) for name in admin.queues())
            confirm(f"Erase {email} for good, from at least {output.count(count, 'mail')}?", yes=yes)
        erased = admin.erase(email)
    if as_json:
        print(output.as_json(erased))
        return
    print(printable(f"Erased {email} from {output.count(erased.mails, 'mail')}."))
    for note in erased.waiting:
        print(f"Not yet: {note}.")


def _show_progress() -> None:
    logging.getLogger("cloudmail").setLevel(logging.INFO)


def _count_mail(store: str | None, queue: str, email: str) -> int:
    """Count the mail to and from the person. Erasing also finds what merely names them."""
    with EmailAdmin(store, queue=queue) as admin:
        return len({record.id for found in (admin.records(to=email), admin.records(sender=email)) for record in found})
