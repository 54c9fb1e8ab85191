"""`cloudmail send --csv`: as ordinary mails, or as a campaign."""

import time
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from cloudmail.cli.mailing import Mailing
from cloudmail.cli.output import count, print_message
from cloudmail.cli.program import has_ledger, remark
from cloudmail.cli.progress import progress_bar
from cloudmail.client import EmailClient
from cloudmail.errors import StoreError
from cloudmail.mail.message import MailMessage
from cloudmail.model import ids
from cloudmail.model.campaign import checked_name
from cloudmail.packer import ANY_ID, Packer
from cloudmail.payload.packing import Options, checked_key
from cloudmail.scrub import printable
from cloudmail.stores.base import Store

_AT_A_TIME = 200


@dataclass(frozen=True)
class ListSender:
    store: Store
    packer: Packer
    path: Path
    encoding: str
    fields: dict[str, Any]
    options: dict[str, Any]
    skip_invalid: bool
    dry_run: bool

    def as_mails(self, client: EmailClient, key: str | None) -> None:
        if key is not None:
            checked_key(key)
            ids.require_ledger("--idempotency-key", has_ledger())
        mailing = self._checked(
            Mailing(self.path, self.encoding, self.fields, partial(self.packer.renderer.render, draft=True), False)
        )
        if self.dry_run:
            self._preview(
                mailing,
                self.packer.renderer.render(next(mailing.messages())),
                None if key is None else "under this key",
            )
            return
        with closing(self.store):
            repeats = self._send(client, mailing, key)
        bad_rows = mailing.describe_bad_rows("skipped")
        if repeats is None:
            print(
                f"Submitted {count(mailing.mails, 'mail')}{bad_rows}. How many are new cannot be known here: "
                "on Azure a worker drops those whose address this key has had. --campaign can tell."
            )
        else:
            known = (
                f" Skipped {repeats:,} whose address this key has had, even if that mail was cancelled."
                if repeats
                else ""
            )
            print(f"Queued {count(mailing.mails - repeats, 'mail')}{bad_rows}.{known}")

    def as_campaign(self, name: str) -> None:
        name, composer = checked_name(name), self.packer.composer()
        ids.require_ledger("--campaign", has_ledger())
        options = Options(render="now", **self.options).fixed_at(time.time())
        draft = partial(composer.compose, mail_id=ANY_ID, draft=True)
        mailing = self._checked(Mailing(self.path, self.encoding, self.fields, draft, True))
        if self.dry_run:
            self._preview(
                mailing, composer.compose(next(mailing.messages()), ANY_ID), "in a campaign, unless it is suppressed"
            )
            return
        with closing(self.store), progress_bar("Queueing", mailing.mails) as advance:
            try:
                result = self.packer.send_campaign(self.store, name, mailing.messages(), options, {}, advance)
            except (StoreError, KeyboardInterrupt):
                remark("Stopped. Run it again to queue the rest: nobody gets two mails.")
                raise
        known = (
            f" Skipped {result.skipped:,} that were repeated, suppressed, or already queued or sent."
            if result.skipped
            else ""
        )
        print(
            printable(f"Queued {count(result.queued, 'mail')} for {name}{mailing.describe_bad_rows('skipped')}.{known}")
        )
        for address in result.in_doubt:
            print(printable(f"Skipped {address}, who may have had the mail that was cancelled."))

    def _checked(self, mailing: Mailing) -> Mailing:
        Options(render="now", **self.options).times(time.time())
        mailing.check(skip_invalid=self.skip_invalid)
        return mailing

    def _preview(self, mailing: Mailing, first: MailMessage, once: str | None) -> None:
        first = self.packer.preview(first, Options(render="now", **self.options))
        amount = f"{'up to ' if once else ''}{count(mailing.mails, 'mail')}{mailing.describe_bad_rows('skip')}"
        print(f"Would queue {amount}.{f' An address gets one mail {once}.' if once else ''} The first:\n")
        print_message(first)

    def _send(self, client: EmailClient, mailing: Mailing, key: str | None) -> int | None:
        """Return how many mails the key has had before, or None if the store cannot tell."""

        def key_of(message: MailMessage) -> str:
            return f"{key}:{message.to[0].email.lower()}"

        done, repeats, messages = 0, 0, mailing.messages()
        can_tell = True
        try:
            with progress_bar("Queueing", mailing.mails) as advance:
                while some := list(islice(messages, _AT_A_TIME)):
                    can_tell = can_tell and (key is None or not self.store.records.count_unrecorded())
                    if key is not None and can_tell:
                        mail_ids = {ids.keyed_id(self.store.queue, key_of(message)) for message in some}
                        repeats += len(some) - sum(self.store.records.get(mail_id) is None for mail_id in mail_ids)
                    done += len(client.send_many(some, idempotency_key=None if key is None else key_of, **self.options))
                    advance(len(some))
        except (StoreError, KeyboardInterrupt) as error:
            advice = "Run it again to send the rest" if key else "Without --idempotency-key a new run repeats them"
            remark(f"Stopped after at least {mailing.describe_part(done + len(getattr(error, 'ids', ())))}. {advice}.")
            raise
        return repeats if can_tell else None
