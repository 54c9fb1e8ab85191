"""`cloudmail send --csv`: as ordinary mails, or as a campaign."""

from itertools import islice
from pathlib import Path
from typing import Any

from cloudmail.cli.mailing import Mailing
from cloudmail.cli.output import count, print_message
from cloudmail.cli.program import remark
from cloudmail.cli.progress import progress_bar
from cloudmail.errors import StoreError
from cloudmail.operations.lists import ListSender
from cloudmail.scrub import printable

_AT_A_TIME = 200


def send_list(
    sender: ListSender, path: Path, encoding: str, fields: dict[str, Any], *, skip_invalid: bool, dry_run: bool
) -> None:
    mailing = Mailing(path, encoding, fields, sender.check, has_own_links=sender.campaign is not None)
    mailing.check(skip_invalid=skip_invalid)
    if dry_run:
        _preview(sender, mailing)
    elif sender.campaign is None:
        _send_mails(sender, mailing)
    else:
        _send_campaign(sender, mailing)


def _preview(sender: ListSender, mailing: Mailing) -> None:
    first = sender.preview(next(mailing.messages()))
    once = "in a campaign, unless it is suppressed" if sender.campaign else sender.key and "under this key"
    amount = f"{'up to ' if once else ''}{count(mailing.mails, 'mail')}{mailing.describe_bad_rows('skip')}"
    print(f"Would queue {amount}.{f' An address gets one mail {once}.' if once else ''} The first:\n")
    print_message(first)


def _send_mails(sender: ListSender, mailing: Mailing) -> None:
    done, messages = 0, mailing.messages()
    try:
        with progress_bar("Queueing", mailing.mails) as advance:
            while some := list(islice(messages, _AT_A_TIME)):
                sender.send_some(some)
                done += len(some)
                advance(len(some))
    except (StoreError, KeyboardInterrupt) as error:
        advice = "Run it again to send the rest" if sender.key else "Without --idempotency-key a new run repeats them"
        remark(f"Stopped after at least {mailing.describe_part(done + len(getattr(error, 'ids', ())))}. {advice}.")
        raise
    bad_rows = mailing.describe_bad_rows("skipped")
    if sender.repeats is None:
        print(
            f"Submitted {count(mailing.mails, 'mail')}{bad_rows}. How many are new cannot be known here: "
            "on Azure a worker drops those whose address this key has had. --campaign can tell."
        )
    else:
        known = f" Skipped {sender.repeats:,} whose address this key has had, even if that mail was cancelled."
        print(f"Queued {count(mailing.mails - sender.repeats, 'mail')}{bad_rows}.{known if sender.repeats else ''}")


def _send_campaign(sender: ListSender, mailing: Mailing) -> None:
    with progress_bar("Queueing", mailing.mails) as advance:
        try:
            result = sender.send_campaign(mailing.messages(), advance)
        except (StoreError, KeyboardInterrupt):
            remark("Stopped. Run it again to queue the rest: nobody gets two mails.")
            raise
    queued = f"Queued {count(result.queued, 'mail')} for {sender.campaign}{mailing.describe_bad_rows('skipped')}."
    known = f" Skipped {result.skipped:,} that were repeated, suppressed, or already queued or sent."
    print(printable(queued + known if result.skipped else queued))
    for address in result.in_doubt:
        print(printable(f"Skipped {address}, who may have had the mail that was cancelled."))
