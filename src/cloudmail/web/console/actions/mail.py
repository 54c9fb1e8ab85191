"""Retrying, cancelling and resending mail.

A retry names the failure that the question showed. So a repeated form leaves alone what has failed again since.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import NamedTuple

from werkzeug.exceptions import BadRequest, Forbidden, NotFound

from cloudmail import EmailAdmin
from cloudmail.errors import ConfigurationError, NotResentError
from cloudmail.model.record import MailRecord, MailState
from cloudmail.web.console import failures
from cloudmail.web.console.actions.forms import Fields, Question, Report, counting
from cloudmail.web.console.mail import can_cancel, can_resend, can_retry, find, stopped_among
from cloudmail.web.console.visit import Visit
from cloudmail.web.console.words import count, sentence

_MAY_REPEAT = "An earlier try may have arrived, so this could give someone a second copy."


def ask_to_retry(visit: Visit, fields: Fields) -> Question:
    record = _record(visit, fields)
    if not can_retry(record):
        return _impossible(visit, record, "retried")
    remaining = [address for address, outcome in record.recipients.items() if outcome != "sent"]
    stopped = {address: why for address, why in stopped_among(visit.admin, record).items() if address in remaining}
    if len(stopped) == len(remaining):
        return _impossible(visit, record, "retried", _left_out(stopped))
    remaining = [address for address in remaining if address not in stopped]
    return Question(
        title="Retry 1 mail?",
        quote=record.subject,
        lines=[
            f"It is queued again for {_people(remaining)}.",
            *_left_out(stopped),
            *[_MAY_REPEAT] * record.may_have_arrived,
        ],
        button="Retry it",
        fields={"id": record.id, "failed_by": _text_of(record.finished_at)},
        back=_page_of(visit, record),
    )


def retry(visit: Visit, fields: Fields) -> Report:
    record = _record(visit, fields)
    if _had_failed(record, fields) and can_retry(record) and visit.admin.retry(record.id):
        return Report("1 mail is queued again.", _page_of(visit, record))
    text = "The mail was not retried, since it has changed meanwhile or nobody could get it."
    return Report(text, _page_of(visit, record), is_done=False)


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
    if not can_resend(visit, record, visit.admin.kept_until(record.id)):
        return _impossible(visit, record, "resent")
    reached: list[str] = []
    if record.state is MailState.FAILED:
        lines = ["A new mail with the same content goes to the address that you give. This one stays failed."]
    else:
        stopped = stopped_among(visit.admin, record)
        reached = [address for address in record.recipients if address not in stopped]
        if not (reached or visit.console.show_bodies):
            return _impossible(visit, record, "resent", _left_out(stopped))
        whom = f"{_people(reached)}, as a second copy" if reached else "the address that you give"
        lines = [f"A new mail with the same content goes to {whom}.", *_left_out(stopped)]
    return Question(
        title="Resend 1 mail?",
        quote=record.subject,
        lines=lines,
        button="Resend it",
        fields={"id": record.id},
        address="required" if not reached else "optional" if visit.console.show_bodies else None,
        back=_page_of(visit, record),
    )


def resend(visit: Visit, fields: Fields) -> Report:
    if fields["to"] and not visit.console.show_bodies:
        raise Forbidden("This console does not show content, so it resends only to the original recipients.")
    record, to = _record(visit, fields), fields["to"] or None
    if record.state is MailState.FAILED and to is None:
        raise BadRequest("A failed mail is resent only to another address. To send it to its own, retry it.")
    try:
        with suppress(ConfigurationError):  # Mail without the ledger takes no key, and gets no page.
            new_id = visit.admin.resend(record.id, to=to, idempotency_key=f"console:{fields['nonce']}:{record.id}:{to}")
            return Report(f"1 mail is queued as {new_id}.", visit.url(f"mail/{new_id}"))
        return Report(f"1 mail is queued as {visit.admin.resend(record.id, to=to)}.", _page_of(visit, record))
    except NotResentError as error:
        return Report(sentence(f"the mail was not resent: {error}"), _page_of(visit, record), is_done=False)


class _Tally(NamedTuple):
    possible: int
    expired: int
    in_doubt: int
    last_failed_at: datetime | None


def ask_to_retry_cause(visit: Visit, fields: Fields) -> Question:
    cause, back = fields["cause"], visit.url("failures")
    if (tally := visit.figure(("retry", cause), partial(_tally, visit.admin, cause))) is None:
        return counting(cause, back)
    left_out = [f"It leaves out {count(tally.expired)} past expiry, or with nothing to send."] * bool(tally.expired)
    if not tally.possible:
        return Question(
            title="Nothing to retry", quote=cause, lines=left_out or ["No failed mail has this cause now."], back=back
        )
    return Question(
        title=f"Retry {count(tally.possible)}?",
        quote=cause,
        lines=[
            "Each is queued again for the recipients who have not had it. Fix the cause first, or it fails again.",
            *[f"{tally.in_doubt:,} of them may have arrived, and could give a second copy."] * bool(tally.in_doubt),
            *left_out,
        ],
        button=f"Retry {count(tally.possible)}",
        fields={"cause": cause, "failed_by": _text_of(tally.last_failed_at)},
        back=back,
    )


def retry_cause(visit: Visit, fields: Fields) -> Report:
    found = failures.with_cause(visit.admin, fields["cause"], state=MailState.FAILED)
    chosen = [record.id for record in found if can_retry(record) and _had_failed(record, fields)]
    done = sum(map(visit.admin.retry, chosen))
    left = f" {len(chosen) - done:,} had changed meanwhile, or could reach nobody." * (done < len(chosen))
    return Report(f"Queued {count(done)} again.{left}", visit.url("failures"), is_done=done > 0)


def _tally(admin: EmailAdmin, cause: str) -> _Tally:
    possible, expired, in_doubt, last = 0, 0, 0, None
    for record in failures.with_cause(admin, cause, state=MailState.FAILED):
        if can_retry(record):
            possible, in_doubt = possible + 1, in_doubt + record.may_have_arrived
            last = max(filter(None, (last, record.finished_at)), default=None)
        else:
            expired += 1
    return _Tally(possible, expired, in_doubt, last)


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


def _impossible(visit: Visit, record: MailRecord, verb: str, why: list[str] | None = None) -> Question:
    lines = why or ["It has changed since the page was loaded. Its page shows what can be done now."]
    return Question(
        title=f"This mail cannot be {verb}", quote=record.subject, lines=lines, back=_page_of(visit, record)
    )


def _left_out(stopped: Mapping[str, str]) -> list[str]:
    return [f"{address} is suppressed, and will not get it ({reason})." for address, reason in stopped.items()]


def _people(addresses: list[str]) -> str:
    return ", ".join(addresses) if 0 < len(addresses) <= 3 else count(len(addresses), "recipient")


def _page_of(visit: Visit, record: MailRecord) -> str:
    return visit.url(f"mail/{record.id}")
