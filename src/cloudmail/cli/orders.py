"""The commands that change mail: `pause`, `resume`, `cancel`, `retry` and `resend`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

from cloudmail import EmailAdmin, settings
from cloudmail.cli import output, values
from cloudmail.cli.campaigns import existing_campaign, no_such_campaign, waiting_in
from cloudmail.cli.lookup import unknown
from cloudmail.cli.program import (
    FAILED,
    Campaign,
    Error,
    Json,
    Queue,
    Since,
    Store,
    Tags,
    Yes,
    confirm,
    existing_admin,
    existing_store,
    has_ledger,
    remark,
)
from cloudmail.errors import ConfigurationError
from cloudmail.model.campaign import checked_name
from cloudmail.model.header import PRIORITIES, Priority
from cloudmail.model.ids import is_id, is_tracked
from cloudmail.model.record import MailState
from cloudmail.operations.admins import Admins
from cloudmail.scrub import printable

Ids = Annotated[list[str] | None, Argument(metavar="[ID]...")]
Level = Annotated[str | None, Option(metavar="LEVEL", help="high, normal or low. [default: the whole queue]")]


def pause(priority: Level = None, campaign: Campaign = None, store: Store = None, queue: Queue = None) -> None:
    """Hold mail back until `resume`. Every worker obeys within five seconds."""
    with existing_admin(store, queue) as admin:
        admin.pause(priority=_priority(priority), campaign=_known(admin, campaign))
        _print_pauses(admin)


def resume(priority: Level = None, campaign: Campaign = None, store: Store = None, queue: Queue = None) -> None:
    """End a pause."""
    with existing_admin(store, queue) as admin:
        is_paused = campaign in admin.stats().paused_campaigns  # A pause outlasts its campaign's records.
        admin.resume(priority=_priority(priority), campaign=campaign if is_paused else _known(admin, campaign))
        _print_pauses(admin)


def cancel(
    ids: Ids = None,
    to: Annotated[str | None, Option(metavar="ADDRESS", help="Waiting mail with this recipient.")] = None,
    tag: Tags = None,
    campaign: Campaign = None,
    every: Annotated[bool, Option("--all", help="All waiting mail in the queue.")] = False,
    yes: Yes = False,
    as_json: Json = False,
    store: Store = None,
    queue: Queue = None,
) -> None:
    """Stop mail that nobody has received: by id, or all that waits and matches a filter.

    --campaign alone also cancels failed mail and ends a pause. The campaign can then be sent again, corrected.
    """
    address, tags = values.address("--to", to), values.tags(tag)
    if bool(ids) + bool(address or tags or campaign is not None) + every != 1:
        raise ConfigurationError("give either the ids of mails, or --to, --tag and --campaign, or --all")
    with existing_store(store, queue) as admins:
        admin = admins.home
        if ids:
            _each(_distinct(ids), partial(_cancel, admin), partial(_why_not_cancelled, admin), "cancelled", as_json)
            return
        _known(admin, campaign)

        def counts_all() -> bool:
            """Ask anew each time, since mail keeps coming. A campaign's mail has its records from the start."""
            return campaign is not None or not admins.may_have_unrecorded_mail()

        if not yes:
            matches = _describe_matches(admin, address, tags, campaign)
            confirm(f"Cancel {'' if counts_all() else 'at least '}{matches}?")
        was_exact = counts_all()
        count = admin.cancel_matching(to=address, tags=tags, campaign=campaign, everything=every)
        is_exact = was_exact and counts_all()
    if as_json:
        print(output.as_json({"matched": count, "exact": is_exact}))
    else:
        about, later = ("", "") if is_exact else ("at least ", " Workers cancel the rest as they meet it.")
        print(f"Cancelled {about}{output.count(count, 'mail')}.{later}")


def retry(
    ids: Ids = None,
    every: Annotated[bool, Option("--all", help="Every failed mail in the queue that matches the filters.")] = False,
    tag: Tags = None,
    campaign: Campaign = None,
    since: Since = None,
    error: Error = None,
    as_json: Json = False,
    store: Store = None,
    queue: Queue = None,
) -> None:
    """Queue failed mail again, for all who have not had it. It keeps its id and Message-ID."""
    if bool(ids) == (every or campaign is not None):
        raise ConfigurationError("give either the ids of failed mails, or --all or --campaign")
    if ids and (tag or since is not None or error is not None):
        raise ConfigurationError("--tag, --since and --error go with --all, not with ids")
    tags, after = values.tags(tag), values.past_time("--since", since)
    with existing_store(store, queue) as admins:
        admin = admins.home
        failed = (
            ()
            if ids
            else admin.records(
                state=MailState.FAILED, tags=tags, campaign=_known(admin, campaign), since=after, error=error
            )
        )
        # A foreign message is kept as failed too, but it has nobody to go to.
        chosen = (
            _distinct(ids) if ids else [record.id for record in failed if record.recipients or is_tracked(record.id)]
        )
        _each(chosen, partial(_retry, admin), partial(_why_not_retried, admins), "retried", as_json)


def resend(
    id: Annotated[str, Argument(metavar="ID")],
    to: Annotated[list[str] | None, Option(metavar="ADDRESS", help="In place of To, Cc and Bcc.")] = None,
    store: Store = None,
    queue: Queue = None,
) -> None:
    """Queue a kept or failed mail's content as a new mail, and print its id."""
    with existing_admin(store, queue) as admin:
        print(admin.resend(values.mail_id(id), to=to or None))


def _priority(text: str | None) -> Priority | None:
    return None if text is None else settings.setting("priority", text, settings.one_of(*PRIORITIES), None)


def _print_pauses(admin: EmailAdmin) -> None:
    stats = admin.stats()
    priorities = ", ".join(priority for priority in PRIORITIES if priority in stats.pauses)
    paused = [f"{priorities} mail"] * bool(priorities) + [f"campaign {name}" for name in stats.paused_campaigns]
    print(printable(f"Paused: {'; '.join(paused)}." if paused else "Nothing is paused."))


def _known(admin: EmailAdmin, campaign: str | None) -> str | None:
    """Refuse a mistyped name. Counting the mails of a long campaign would only delay stopping it."""
    if campaign is not None and checked_name(campaign) not in admin.campaign_names():
        raise no_such_campaign(campaign)
    return campaign


def _describe_matches(admin: EmailAdmin, address: str | None, tags: dict[str, str], campaign: str | None) -> str:
    if campaign and not (address or tags):
        found = existing_campaign(admin, campaign)
        return (
            f"{output.count(waiting_in(found), 'waiting mail')} of {found.name}, and {found.counts['failed']:,} failed"
        )
    if not (address or tags):
        return output.count(sum(admin.stats().waiting.values()), "waiting mail")
    states = (MailState.PENDING, MailState.PROCESSING) if has_ledger() else ()
    records = (
        record for state in states for record in admin.records(state=state, to=address, tags=tags, campaign=campaign)
    )
    return output.count(sum(1 for _ in records), "waiting mail")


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
        print("There is no such failed mail.")
    if refused:
        raise typer.Exit(FAILED)


def _retry(admin: EmailAdmin, mail_id: str) -> str | None:
    return "retried" if admin.retry(mail_id) else None


def _cancel(admin: EmailAdmin, mail_id: str) -> str | None:
    """A mail that had expired reaches nobody either, but not by our doing."""
    if not admin.cancel(mail_id):
        return None
    record = admin.status(mail_id)
    return "expired" if record and record.state is MailState.EXPIRED else "cancelled"


def _why_not_retried(admins: Admins, mail_id: str) -> str:
    return (is_id(mail_id) and admins.why_not_retried(mail_id)) or unknown(mail_id)


def _why_not_cancelled(admin: EmailAdmin, mail_id: str) -> str:
    record = admin.status(mail_id)
    if record is None:
        return unknown(mail_id)
    if "sent" in record.recipients.values():
        return f"{mail_id} cannot be cancelled: it was already sent to someone."
    if record.state is MailState.PROCESSING:
        return f"{mail_id} cannot be cancelled now: a dispatcher holds it."
    return f"{mail_id} cannot be cancelled: an attempt was cut short, so someone may have received it."
