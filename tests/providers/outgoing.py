"""Mail as a dispatcher hands it to a relay."""

import uuid

from cloudmail.mail.message import MailMessage
from cloudmail.mail.mime.wire import Stamp
from cloudmail.providers.base import OutgoingMail

STAMP = Stamp(message_id="<fixed@example.com>", date=1_700_000_000, boundary="0123456789abcdef")
ANN, BOB, CAT = "ann@example.com", "bob@example.com", "cat@example.com"
SHOP = "shop@example.com"


def message(**fields):
    return MailMessage(**{"sender": SHOP, "to": ANN, "subject": "Hello", "text": "Hello there.\n"} | fields)


def outgoing(given=None, *, recipients=None, **fields):
    """An attempt at the given message, or at an ordinary one with these fields."""
    given = given or message(**fields)
    return OutgoingMail(
        id=uuid.uuid4().hex,
        message=given,
        envelope_sender=given.envelope_sender or given.sender.email,
        recipients=tuple(recipients or given._recipients),
        _stamp=STAMP,
    )


def outgoing_mime(source, **envelope):
    return outgoing(MailMessage.from_mime(source, **envelope))
