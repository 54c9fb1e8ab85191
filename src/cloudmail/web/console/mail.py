"""One mail's page, and which actions can work on it."""

from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus
from itertools import islice

from werkzeug.exceptions import NotFound
from werkzeug.wrappers import Response

from cloudmail import EmailAdmin, Suppression
from cloudmail.errors import ConfigurationError, InvalidMessageError
from cloudmail.model.ids import is_id, is_tracked
from cloudmail.model.record import FINAL, MailRecord, MailState
from cloudmail.model.suppression import Reason, why_stopped
from cloudmail.web.console import bodies
from cloudmail.web.console.outcomes import outcome_for, outcome_of, timeline
from cloudmail.web.console.visit import Visit

_SUPPRESSIONS_LOOKED_UP = 5


def page(visit: Visit, mail_id: str) -> Response:
    if not is_id(mail_id):
        raise NotFound("A mail's id has 32 hexadecimal digits.")
    if (record := find(visit.admin, mail_id)) is None:
        return visit.render("no_mail.html", HTTPStatus.NOT_FOUND, mail_id=mail_id)
    stats = visit.stats() if record.state is MailState.PENDING else None
    kept_until = visit.admin.kept_until(mail_id) if record.state in FINAL else None
    return visit.render(
        "mail.html",
        record=record,
        outcome=outcome_of(record),
        recipients={address: outcome_for(record, address) for address in record.recipients},
        suppressions=suppressions_of(visit.admin, record),
        timeline=list(timeline(record)),
        is_paused=stats is not None and (record.priority in stats.pauses or record.campaign in stats.paused_campaigns),
        has_no_worker=stats is not None and stats.workers == (),
        kept_until=kept_until,
        is_too_late=record.state is MailState.FAILED and _has_expired(record),
        can={"retry": can_retry(record), "resend": can_resend(visit, record, kept_until), "cancel": can_cancel(record)},
        body=bodies.read(visit, mail_id) if visit.console.show_bodies and not visit.is_refresh else None,
    )


def find(admin: EmailAdmin, mail_id: str) -> MailRecord | None:
    try:
        return admin.status(mail_id)
    except ConfigurationError:  # Mail without the ledger has a record only once it has failed.
        return next((each for each in admin.records(state=MailState.FAILED) if each.id == mail_id), None)


def can_retry(record: MailRecord) -> bool:
    """A foreign message is kept as failed too, but it has nobody to go to."""
    return record.state is MailState.FAILED and bool(record.recipients) and not _has_expired(record)


def can_cancel(record: MailRecord) -> bool:
    may_have_gone = record.may_have_arrived or "sent" in record.recipients.values()
    return record.state in (MailState.PENDING, MailState.FAILED) and not may_have_gone and is_tracked(record.id)


def can_resend(visit: Visit, record: MailRecord, kept_until: datetime | None) -> bool:
    """Failed mail is resent only to another address. Its own recipients would get a second copy from a later retry."""
    if record.state is MailState.FAILED:
        return can_retry(record) and visit.console.show_bodies
    return kept_until is not None and not _has_expired(record)


def _has_expired(record: MailRecord) -> bool:
    return record.expires_at is not None and record.expires_at <= datetime.now(UTC)


def suppressions_of(admin: EmailAdmin, record: MailRecord) -> dict[str, Suppression]:
    found = {}
    for address in islice(record.recipients, _SUPPRESSIONS_LOOKED_UP):
        with suppress(InvalidMessageError):  # An erased recipient is no address.
            if suppression := admin.suppression(address):
                found[address] = suppression
    return found


def stopped_among(admin: EmailAdmin, record: MailRecord) -> dict[str, Reason]:
    """Name the first few recipients whom a retry or a resend would not reach, with the reason."""
    reasons = {
        address: why_stopped(suppression.reasons, obeys_opt_outs=record.campaign is not None)
        for address, suppression in suppressions_of(admin, record).items()
    }
    return {address: reason for address, reason in reasons.items() if reason}
