"""Mail to a list: one pass over the file to check it, and one to send, so that memory stays flat."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from cloudmail.cli.output import count, print_message
from cloudmail.cli.program import has_ledger, remark
from cloudmail.cli.progress import progress_bar
from cloudmail.cli.recipient_list import Row, read_rows
from cloudmail.client import EmailClient
from cloudmail.errors import ConfigurationError, InvalidMessageError, StoreError
from cloudmail.mail.address import Address, parse_addresses
from cloudmail.mail.message import MailMessage
from cloudmail.model.ids import require_ledger
from cloudmail.payload.packing import Options, checked_key, pack
from cloudmail.rendering.renderer import Renderer

_AT_A_TIME = 200
_SAME_FAULT_TOLD = 20


@dataclass
class Mailing:
    client: EmailClient
    renderer: Renderer
    max_size: int
    path: Path
    encoding: str
    fields: dict[str, Any]
    options: dict[str, Any]
    key: str | None
    _good: int = 0
    _bad: int = 0
    _mails: int = 0

    def run(self, *, skip_invalid: bool, dry_run: bool) -> None:
        if self.path.exists() and not self.path.is_file():
            raise ConfigurationError(f"--csv: {self.path} is read twice, so it must be a plain file")
        MailMessage(to=self.fields["sender"], **self.fields)  # A wrong flag is one error, not one for each row.
        options = Options(render="now", **self.options)
        options.times(time.time())
        if self.key is not None:
            checked_key(self.key)
            require_ledger("--idempotency-key", has_ledger())
        self._check()
        if self._bad and not (skip_invalid and self._good):
            advice = ": fix them, or give --skip-invalid" if self._good else ""
            raise InvalidMessageError(f"nothing was sent, because of {count(self._bad, 'bad row')}{advice}")
        if not self._good:
            raise InvalidMessageError(f"{self.path} has a header and no rows")
        skipped = f", and skip{'' if dry_run else 'ped'} {count(self._bad, 'bad row')}" if self._bad else ""
        once = "" if self.key is None else " An address gets one mail under this key, however often it is given."
        if dry_run:
            first = next(self._messages())
            pack(first, "", options, time.time(), self.max_size, {})  # Refuses a mail that is too large.
            print(f"Would queue {self._amount(self._mails)}{skipped}.{once} The first:\n")
            print_message(first)
        else:
            print(f"Queued {self._amount(self._send())}{skipped}.{once}")

    def _amount(self, mails: int) -> str:
        """With a key, rows may repeat one another or an earlier run, and the store does not say which do."""
        return count(mails, "mail") if self.key is None else f"mail for {count(self._good, 'row')}"

    def _check(self) -> None:
        """A fault of the template is in every row, so a long run of one fault is cut short."""
        for problem, run in groupby(self._problems(), key=lambda found: found[1]):
            untold = last_line = 0
            for number, (last_line, _) in enumerate(run):
                if problem and number < _SAME_FAULT_TOLD:
                    remark(f"{self.path}, line {last_line}: {problem}")
                elif problem:
                    untold += 1
            if untold:
                remark(f"{self.path}: the same in {count(untold, 'more row')}, up to line {last_line}")

    def _problems(self) -> Iterator[tuple[int, str | None]]:
        with progress_bar("Checking") as advance:
            for row in read_rows(self.path, self.encoding):
                advance(1)
                mails, problem = self._draft(row)
                self._mails += mails
                self._bad += problem is not None
                self._good += problem is None
                yield row.line, problem

    def _draft(self, row: Row) -> tuple[int, str | None]:
        """How many mails the row gives, or none and the reason."""
        try:
            return sum(1 for _ in self._messages_of(row, draft=True)), None
        except InvalidMessageError as error:
            return 0, str(error)

    def _send(self) -> int:
        queued = 0
        messages = self._messages()
        key = None if self.key is None else lambda message: f"{self.key}:{message.to[0].email.lower()}"
        try:
            with progress_bar("Queueing", self._mails) as advance:
                while ids := self.client.send_many(islice(messages, _AT_A_TIME), idempotency_key=key, **self.options):
                    queued += len(ids)
                    advance(len(ids))
        except (StoreError, KeyboardInterrupt) as error:
            queued += len(getattr(error, "ids", ()))
            advice = "Run it again to send the rest" if self.key else "Without --idempotency-key a new run repeats them"
            total = count(self._mails, "row" if self._mails == self._good else "mail")
            remark(f"Stopped after at least {queued:,} of {total}. {advice}.")
            raise
        return queued

    def _messages(self) -> Iterator[MailMessage]:
        for row in read_rows(self.path, self.encoding):
            if not self._bad or self._draft(row)[1] is None:
                yield from self._messages_of(row)

    def _messages_of(self, row: Row, *, draft: bool = False) -> Iterator[MailMessage]:
        """One mail for each address in the row's cell, so that each has its own key and sees no other."""
        if row.problem:
            raise InvalidMessageError(row.problem)
        shared = self.fields["context"]
        cells = {name: cell for name, cell in row.values.items() if cell or shared.get(name) is None}
        addresses = _addresses(row.email)
        for address in addresses:
            context = shared | cells | ({"email": address.email} if len(addresses) > 1 else {})
            own = {"language": row.language or self.fields["language"], "context": context}
            yield self.renderer.render(MailMessage(to=address, **self.fields | own), draft=draft)


def _addresses(cell: str) -> list[Address]:
    addresses = {address.email.lower(): address for address in parse_addresses("email", cell)}
    if not addresses:
        raise InvalidMessageError("the email cell has no address")
    return list(addresses.values())
