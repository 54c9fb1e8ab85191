"""A row that a lease has claimed."""

from functools import partial

from cloudmail.errors import LeaseLostError
from cloudmail.model.header import Summary
from cloudmail.model.record import ERASED, MailState
from cloudmail.model.transitions import Status
from cloudmail.stores.azure import rules
from cloudmail.stores.azure.ledger import Entry
from cloudmail.stores.azure.resources import Resources


class ClaimedRow:
    def __init__(self, resources: Resources, entry: Entry, token: str) -> None:
        self.entry = entry
        self._resources = resources
        self._token = token

    @property
    def is_ours(self) -> bool:
        return self.entry.row.holder == self._token

    def settled(self, wanted: Status, delay: float) -> Entry:
        """Give what `record` would write."""
        row = rules.settle(self.entry.row, self._token, wanted, self._resources.clock(), delay, None)
        return Entry(row or self.entry.row, self.entry.etag)

    def record(self, wanted: Status, delay: float, summary: Summary | None = None) -> MailState:
        """Write the row, and return the state that it is in."""
        now, mail_id = self._resources.clock(), self.entry.row.header.id
        rule = partial(rules.settle, holder=self._token, wanted=wanted, now=now, delay=delay, seen=summary)
        entry = self._resources.ledger.change(mail_id, self.entry, rule, grouped=True)
        if entry is None:
            raise LeaseLostError
        self.entry, row = entry, entry.row
        if row.state not in ERASED and (row.holder != self._token or row.state is not wanted.state):
            raise LeaseLostError
        return row.state
