"""Send through any provider that Anymail supports, and put what its webhooks report on cloudmail's records.

Import this module from an app's `ready()`, and run the worker with `--relay python:tracking:make_relay`.
"""

import django
from anymail.exceptions import AnymailAPIError, AnymailRecipientsRefused
from anymail.message import AnymailMessage
from anymail.signals import tracking
from django.dispatch import receiver

from cloudmail import EmailAdmin, PermanentRelayError, RelayResult, RelayUnavailableError

KINDS = {
    "delivered": "delivered",
    "deferred": "delayed",
    "bounced": "bounced",
    "rejected": "bounced",
    "failed": "bounced",
    "complained": "complained",
    "unsubscribed": "unsubscribed",
}

admin = EmailAdmin()


@receiver(tracking)
def record_event(sender, event, **_):
    """A `StoreError` becomes a 500, so the provider sends the event again."""
    mail_id, kind = event.metadata.get("cloudmail_id"), KINDS.get(event.event_type)
    if mail_id and kind and event.recipient:
        detail = event.mta_response or event.description or ""
        admin.report(mail_id, event.recipient, kind, detail=detail, at=event.timestamp)


class AnymailRelay:
    """Gives each mail its id as metadata, which the provider repeats in its webhooks."""

    def relay(self, mail):
        content, remaining = mail.message, {address.lower() for address in mail.recipients}
        to, cc, bcc = (
            [str(address) for address in field if address.email.lower() in remaining]
            for field in (content.to, content.cc, content.bcc)
        )
        message = AnymailMessage(
            content.subject,
            content.text or "",
            str(content.sender),
            to,
            cc=cc,
            bcc=bcc,
            reply_to=list(map(str, content.reply_to)),
            headers=dict(content.headers),
            metadata={"cloudmail_id": mail.id},
        )
        if content.html:
            message.attach_alternative(content.html, "text/html")
        for file in content.attachments:
            message.attach(file.filename, file.content, file.content_type)
        try:
            message.send()
        except AnymailRecipientsRefused as error:
            raise PermanentRelayError("the provider refused every recipient") from error
        except AnymailAPIError as error:
            if error.status_code in (401, 429):
                raise RelayUnavailableError(f"the provider answered {error.status_code}") from error
            raise
        answers = message.anymail_status.recipients.items()
        return RelayResult(refused={to: each.status for to, each in answers if each.status in ("invalid", "rejected")})


def make_relay():
    django.setup()
    return AnymailRelay()
