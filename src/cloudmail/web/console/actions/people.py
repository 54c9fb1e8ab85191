"""Suppressing an address, taking it off the list, and erasing a person. Each concerns every queue of the store."""

from cloudmail.mail.address import parse_address
from cloudmail.model.record import FINAL, MailRecord
from cloudmail.model.suppression import REASONS, Reason, why_stopped
from cloudmail.settings import one_of, setting
from cloudmail.web.console.actions.forms import Fields, Question, Report
from cloudmail.web.console.visit import Visit
from cloudmail.web.console.words import count, sentence

_MOST_COUNTED = 1000


def ask_to_suppress(visit: Visit, fields: Fields) -> Question:
    address, reason = _address(fields), _reason(fields)
    waiting = [
        each
        for each in _mail_to(visit, address)
        if each.state not in FINAL and why_stopped([reason], obeys_opt_outs=bool(each.campaign))
    ]
    effect = (
        "no mail at all, not even a password reset"
        if why_stopped([reason], obeys_opt_outs=False)
        else "no more campaigns"
    )
    return Question(
        title="Suppress this address?",
        quote=address,
        lines=[
            f"It gets {effect}, from any queue.",
            f"That stops {count(len(waiting), 'waiting mail')} that we know of.",
        ],
        button="Suppress it",
        fields={"address": address, "reason": reason},
        is_destructive=True,
        back=visit.url("suppressions"),
    )


def suppress(visit: Visit, fields: Fields) -> Report:
    address, reason = _address(fields), _reason(fields)
    visit.admin.suppress(address, reason)
    return Report(f"{address} is suppressed ({reason}).", visit.url("suppressions", q=address))


def ask_to_unsuppress(visit: Visit, fields: Fields) -> Question:
    address, back = _address(fields), visit.url("suppressions")
    if (found := visit.admin.suppression(address)) is None:
        return Question(title="This address is not suppressed", quote=address, lines=[], back=back)
    was_their_wish = not found.reasons.isdisjoint({"complained", "unsubscribed"})
    return Question(
        title="Take this address off the list?",
        quote=address,
        lines=[
            f"It is listed as {' and '.join(sorted(found.reasons))}, and will get all mail again.",
            *["They asked for no more campaigns, so do this only if they have changed their mind."] * was_their_wish,
            "No mail that was stopped is sent again.",
        ],
        button="Remove it",
        fields={"address": address},
        back=back,
    )


def unsuppress(visit: Visit, fields: Fields) -> Report:
    address = _address(fields)
    is_done = visit.admin.unsuppress(address)
    return Report(
        f"{address} {'is no longer' if is_done else 'was not'} suppressed.", visit.url("suppressions"), is_done
    )


def ask_to_erase(visit: Visit, fields: Fields) -> Question:
    address = _address(fields)
    records = _mail_to(visit, address)
    waiting = sum(record.state not in FINAL for record in records)
    return Question(
        title=f"Erase this person from at least {count(len(records))}?",
        quote=address,
        lines=[
            "Every mail that is to or from the address, or names it, loses the address, subject, tags, events and "
            f"content, in every queue. That cancels {count(waiting, 'waiting mail')} to them. It cannot be undone.",
            "It reads every record, so it takes from five seconds to several minutes.",
        ],
        button="Erase them for good",
        fields={"address": address},
        is_destructive=True,
        back=visit.url("suppressions"),
    )


def erase(visit: Visit, fields: Fields) -> Report:
    erased = visit.admin.erase(_address(fields))
    notes = "".join(f" {sentence(f'not yet: {note}')}" for note in erased.waiting)
    return Report(f"The person is erased from {count(erased.mails)}.{notes}", visit.url("suppressions"))


def _address(fields: Fields) -> str:
    return parse_address("the address", fields["address"]).email


def _reason(fields: Fields) -> Reason:
    return setting("reason", fields["reason"] or REASONS[0], one_of(*REASONS), REASONS[0])


def _mail_to(visit: Visit, address: str) -> list[MailRecord]:
    admins = map(visit.console.admin, visit.admin.queues())
    return [record for admin in admins for record in admin.records(to=address, limit=_MOST_COUNTED)]
