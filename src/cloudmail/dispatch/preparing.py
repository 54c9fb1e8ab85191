"""From a leased mail to what a relay is given."""

from dataclasses import dataclass

from cloudmail.dispatch.leased import LeasedMail
from cloudmail.model.progress import PENDING
from cloudmail.payload.frames import open_payload
from cloudmail.relays.base import OutgoingMail
from cloudmail.rendering.renderer import Renderer


@dataclass(frozen=True)
class Prepared:
    mail: OutgoingMail
    recipients: tuple[str, ...]
    """All of them, in the order of the mail's outcomes."""
    late_subject: str | None
    """The subject, if the record lacks it because it was rendered only now."""
    trace: dict[str, str]


def prepare(held: LeasedMail, renderer: Renderer) -> Prepared:
    opened = open_payload(held.header, held.lease.load())
    message = renderer.render(opened.message)
    outcomes = zip(opened.recipients, held.header.progress.outcomes, strict=True)
    mail = OutgoingMail(
        id=held.header.id,
        message=message,
        envelope_sender=message.envelope_sender or message.sender.email,
        recipients=tuple(address for address, outcome in outcomes if outcome == PENDING),
        _stamp=opened.stamp,
    )
    return Prepared(mail, opened.recipients, None if message is opened.message else message.subject, opened.trace)
