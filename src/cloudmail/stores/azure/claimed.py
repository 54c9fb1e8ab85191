"""A row that a lease has claimed."""

from collections.abc import Callable
from functools import partial

from cloudmail.errors import LeaseLostError
from cloudmail.model.record import ERASED, MailState
from cloudmail.model.transitions import Status
from cloudmail.stores.azure import rules
from cloudmail.stores.azure.ledger import Entry
from cloudmail.stores.azure.resources import Resources
from cloudmail.stores.azure.rules import Row
from cloudmail.stores.base import Settlement


class ClaimedRow:
    def __init__(self, resources: Resources, entry: Entry, token: str) -> None:
        self.entry = entry
        self._resources = resources
        self._token = token

    def settled(self, settlement: Settlement) -> Entry:
        """Give what `record` would write."""
        row = self._rule(settlement)(self.entry.row)
        return Entry(row or self.entry.row, self.entry.etag)

    def record(self, settlement: Settlement) -> MailState:
        """Write the row, and return the state that it is in."""
        mail_id = self.entry.row.header.id
        entry = self._resources.ledger.change(mail_id, self.entry, self._rule(settlement), grouped=True)
        if entry is None:
            raise LeaseLostError
        self.entry, row = entry, entry.row
        if row.state not in ERASED and (row.holder != self._token or row.state is not settlement.state):
            raise LeaseLostError
        return row.state

    def _rule(self, settlement: Settlement) -> Callable[[Row | None], Row | None]:
        wanted, now = Status(settlement.state, settlement.progress), self._resources.clock()
        seen = None if self.entry.row.is_bundled else settlement.summary
        return partial(rules.settle, holder=self._token, wanted=wanted, now=now, delay=settlement.seconds, seen=seen)
