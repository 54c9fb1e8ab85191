"""From what a provider, a notice or a recipient reports of a mail, to an event and perhaps a suppression."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from cloudmail.features import documents, events, suppressions
from cloudmail.features.documents import Transaction
from cloudmail.model.causes import without_addresses
from cloudmail.model.erasure import addresses_in, has_erased_recipient
from cloudmail.model.events import Event, Report
from cloudmail.model.ids import is_tracked
from cloudmail.model.progress import LAST_TIME
from cloudmail.model.record import MailRecord
from cloudmail.model.suppression import Reason
from cloudmail.scrub import CONSIDERED, scrub
from cloudmail.stores.base import Documents, Store

_LINK = re.compile(r"(https?://[^\s/?#]*+)(\S*+)")
_MAYBE_A_TOKEN = re.compile(r"(?<=[?#]).+|(?<=/)(?=[^/?#]*\d)[^/?#]{8,}")


class Recorded(NamedTuple):
    event: Event
    is_new: bool


def record_by_id(queues: Iterable[Store], mail_id: str, report: Report, now: float) -> Recorded | None:
    """Record a report from a source that we trust. Mail without the ledger gets no event, only the suppression."""
    for store in queues:
        if not is_tracked(mail_id):
            _suppress(store.documents, report, now)
            break
        if record := store.records.get(mail_id):
            return record_on(store, record, report, now)
    return None


def record_on(store: Store, record: MailRecord, report: Report, now: float) -> Recorded | None:
    """Store the event and its suppression together. None if the mail has no such recipient.

    A repeat changes nothing, so it does not bring back a suppression that an operator has removed.
    """
    recipient = next((each for each in record.recipients if each.lower() == report.recipient.lower()), None)
    if recipient is None:
        if has_erased_recipient(record) and suppressions.is_erased(store.documents, report.recipient):
            _suppress(store.documents, report, now)
        return None
    detail = _without_tokens(report.detail[:CONSIDERED])
    others = set(addresses_in(detail := scrub(detail))) - {recipient}
    if any(suppressions.is_erased(store.documents, address) for address in others):
        detail = without_addresses(detail)
    at = now if report.at is None else min(max(report.at, 0), LAST_TIME)
    event = Event(report.kind, recipient, datetime.fromtimestamp(at, UTC), detail)

    def write(transaction: Transaction) -> bool:
        is_new = events.add(transaction, store.queue, record, event, report)
        if is_new and (reason := _reason_to_suppress(report)):
            suppressions.add_within(transaction, recipient, reason, now)
        return is_new

    return Recorded(event, documents.transact(store.documents, write))


def _suppress(store: Documents, report: Report, now: float) -> None:
    if reason := _reason_to_suppress(report):
        suppressions.add(store, [report.recipient], reason, now)


def _reason_to_suppress(report: Report) -> Reason | None:
    if not report.is_certain:
        return None
    if report.kind == "complained" or report.kind == "unsubscribed":
        return report.kind
    return "bounced" if report.kind == "bounced" and report.is_address_gone else None


def _without_tokens(detail: str) -> str:
    """A spam filter may quote a link from the body, which is not kept to compare with."""
    return _LINK.sub(lambda link: link[1] + _MAYBE_A_TOKEN.sub("***", link[2]), detail)
