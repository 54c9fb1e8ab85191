"""Retrying, cancelling and resending mail.

A retry names the failure that the question showed. So a repeated form leaves alone what has failed again since.
"""

from contextlib import suppress
from datetime import datetime

from werkzeug.exceptions import BadRequest, Forbidden, NotFound

from cloudmail.errors import ConfigurationError, NotResentError
from cloudmail.model.causes import cause_of
from cloudmail.model.record import MailRecord, MailState
from cloudmail.web.console import failures
from cloudmail.web.console.actions.base import COUNTING_PATIENCE, Fields, Question, Report
from cloudmail.web.console.mail import can_cancel, can_resend, can_retry, find
from cloudmail.web.console.visit import Visit
from cloudmail.web.console.words import count, sentence

_MAY_REPEAT = "An earlier try may have arrived, so this could give someone a second copy."


def ask_to_retry(visit: Visit, fields: Fields) -> Question:
    record = _record(visit, fields)
    if not can_retry(record):
        return _impossible(visit, record, "retried")
    remaining = [address for address, outcome in record.recipients.items() if outcome != "sent"]
    return Question(
        title="Retry 1 mail?",
        quote=record.subject,
        lines=[f"It is queued again for {_people(remaining)}.", *[_MAY_REPEAT] * record.may_have_arrived],
        button="Retry it",
        fields={"id": record.id, "failed_by": _text_of(record.finished_at)},
        back=_page_of(visit, record),
    )


def retry(visit: Visit, fields: Fields) -> Report:
    record = _record(visit, fields)
    if _had_failed(record, fields) and can_retry(record) and visit.admin.retry(record.id):
        return Report("1 mail is queued again.", _page_of(visit, record))
    return Report("The mail was not retried, since it has changed meanwhile.", _page_of(visit, record), is_done=False)


def ask_to_cancel(visit: Visit, fields: Fields) -> Question:
    record = _record(visit, fields)
    if not can_cancel(record):
        return _impossible(visit, record, "cancelled")
    return Question(
        title="Cancel 1 mail?",
        quote=record.subject,
        lines=[
            f"It will not go to {_people(list(record.recipients))}. Its content is deleted, which cannot be undone."
        ],
        button="Cancel the mail",
        fields={"id": record.id},
        is_destructive=True,
        back=_page_of(visit, record),
    )


def cancel(visit: Visit, fields: Fields) -> Report:
    record = _record(visit, fields)
    if visit.admin.cancel(record.id):
        return Report("1 mail is cancelled. Nobody has received it.", _page_of(visit, record))
    text = "The mail was not cancelled: a worker has it, or someone may have received it."
    return Report(text, _page_of(visit, record), is_done=False)


def ask_to_resend(visit: Visit, fields: Fields) -> Question:
    record = _record(visit, fields)
    if not can_resend(record, visit.admin.kept_until(record.id)):
        return _impossible(visit, record, "resent")
    return Question(
        title="Resend 1 mail?",
        quote=record.subject,
        lines=[f"A new mail with the same content goes to {_people(list(record.recipients))}."],
        button="Resend it",
        fields={"id": record.id},
        takes_address=visit.console.show_bodies,
        back=_page_of(visit, record),
    )


def resend(visit: Visit, fields: Fields) -> Report:
    if fields["to"] and not visit.console.show_bodies:
        raise Forbidden("This console does not show content, so it resends only to the original recipients.")
    record, to = _record(visit, fields), fields["to"] or None
    try:
        with suppress(ConfigurationError):  # Mail without the ledger takes no key, and gets no page.
            new_id = visit.admin.resend(record.id, to=to, idempotency_key=f"console:{fields['nonce']}:{record.id}:{to}")
            return Report(f"1 mail is queued as {new_id}.", visit.url(f"mail/{new_id}"))
        return Report(f"1 mail is queued as {visit.admin.resend(record.id, to=to)}.", _page_of(visit, record))
    except NotResentError as error:
        return Report(sentence(f"the mail was not resent: {error}"), _page_of(visit, record), is_done=False)


def ask_to_retry_cause(visit: Visit, fields: Fields) -> Question:
    found = (each for each in failures.causes(visit, COUNTING_PATIENCE) or () if each.cause.strip() == fields["cause"])
    if (cause := next(found, None)) is None or not cause.failed:
        return Question(
            title="Nothing to retry", lines=["No failed mail has this cause now."], back=visit.url("failures")
        )
    return Question(
        title=f"Retry {count(cause.failed)}?",
        quote=cause.cause,
        lines=["Each is queued again for those who are not known to have it. Fix the cause first, or it fails again."],
        button=f"Retry {count(cause.failed)}",
        fields={"cause": cause.cause, "failed_by": _text_of(cause.last_failed_at)},
        back=visit.url("failures"),
    )


def retry_cause(visit: Visit, fields: Fields) -> Report:
    found = visit.admin.records(state=MailState.FAILED, error=fields["cause"])
    chosen = {
        record.id: can_retry(record)
        for record in found
        if cause_of(record.last_error or "").strip() == fields["cause"] and _had_failed(record, fields)
    }
    done = sum(visit.admin.retry(mail_id) for mail_id, is_possible in chosen.items() if is_possible)
    left = f" {len(chosen) - done:,} could not be: expired, unreadable or changed meanwhile." * (done < len(chosen))
    return Report(f"Queued {count(done)} again.{left}", visit.url("failures"), is_done=done > 0)


def _record(visit: Visit, fields: Fields) -> MailRecord:
    if (record := find(visit.admin, fields["id"])) is None:
        raise NotFound("This queue has no record of that mail.")
    return record


def _had_failed(record: MailRecord, fields: Fields) -> bool:
    try:
        return record.finished_at is None or record.finished_at <= datetime.fromisoformat(fields["failed_by"])
    except (ValueError, TypeError):
        raise BadRequest("The form is incomplete. Go back, reload the page and try again.") from None


def _text_of(moment: datetime | None) -> str:
    return moment.isoformat() if moment else ""


def _impossible(visit: Visit, record: MailRecord, verb: str) -> Question:
    lines = ["It has changed since the page was loaded. Its page shows what can be done now."]
    return Question(
        title=f"This mail cannot be {verb}", quote=record.subject, lines=lines, back=_page_of(visit, record)
    )


def _people(addresses: list[str]) -> str:
    return ", ".join(addresses) if 0 < len(addresses) <= 3 else count(len(addresses), "recipient")


def _page_of(visit: Visit, record: MailRecord) -> str:
    return visit.url(f"mail/{record.id}")
