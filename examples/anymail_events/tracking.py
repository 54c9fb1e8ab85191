"""Send through any provider that Anymail supports, and put what its webhooks report on cloudmail's records.

Import this module from an app's `ready()`, and run the worker with `--relay python:tracking:make_relay`.
The project's own backend is cloudmail's, so name the provider's beside it:

    MAILERS["anymail"] = {"BACKEND": "anymail.backends.postmark.EmailBackend"}    # Django 6.1
    ANYMAIL_BACKEND = "anymail.backends.postmark.EmailBackend"                    # Django 5.2
"""

from email.message import MIMEPart

import django
from anymail.backends.base import AnymailBaseBackend
from anymail.exceptions import AnymailAPIError, AnymailRecipientsRefused
from anymail.message import AnymailMessage
from anymail.signals import tracking
from django.conf import settings
from django.core import mail as django_mail
from django.dispatch import receiver

from cloudmail import ConfigurationError, EmailAdmin, PermanentRelayError, RelayResult, RelayUnavailableError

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
    def relay(self, mail):
        message = as_anymail(mail)
        try:
            provider_backend().send_messages([message])
        except AnymailRecipientsRefused as error:
            raise PermanentRelayError("the provider refused every recipient") from error
        except AnymailAPIError as error:
            if error.status_code in (401, 429):
                raise RelayUnavailableError(f"the provider answered {error.status_code}") from error
            raise
        answers = message.anymail_status.recipients.items()
        return RelayResult(refused={to: each.status for to, each in answers if each.status in ("invalid", "rejected")})


def as_anymail(mail):
    """Give the mail its id as metadata, which the provider repeats in its webhooks."""
    content, remaining = mail.message, {address.lower() for address in mail.recipients}
    to, cc, bcc = (
        [str(address) for address in field if address.email.lower() in remaining]
        for field in (content.to, content.cc, content.bcc)
    )
    headers = dict(content.headers)
    if content.unsubscribe:
        headers["List-Unsubscribe"] = f"<{content.unsubscribe}>"
        headers["List-Unsubscribe-Post"] = "List-Unsubscribe=One-Click"
    message = AnymailMessage(
        content.subject,
        content.text or "",
        str(content.sender),
        to,
        cc=cc,
        bcc=bcc,
        reply_to=list(map(str, content.reply_to)),
        headers=headers,
        metadata={"cloudmail_id": mail.id},
    )
    if content.html:
        message.attach_alternative(content.html, "text/html")
    for file in content.attachments:
        if file.content_id:
            kind, part = file.content_type.partition(";")[0].split("/"), MIMEPart()
            part.set_content(
                file.content, *kind, disposition="inline", filename=file.filename, cid=f"<{file.content_id}>"
            )
            message.attachments.append(part)  # Anymail takes a MIMEPart, though Django 5.2's attach() does not.
        else:
            message.attach(file.filename, file.content, file.content_type)
    return message


def provider_backend():
    """Make a backend for one call, since Anymail's cannot be shared between threads."""
    if hasattr(settings, "MAILERS"):
        backend = django_mail.mailers.get("anymail") or django_mail.mailers.default
    else:
        backend = django_mail.get_connection(getattr(settings, "ANYMAIL_BACKEND", None))
    if not isinstance(backend, AnymailBaseBackend):
        raise ConfigurationError('name the provider\'s Anymail backend in MAILERS["anymail"] or ANYMAIL_BACKEND')
    return backend


def make_relay():
    django.setup()
    provider_backend()  # A worker that could send nothing does not start.
    return AnymailRelay()
