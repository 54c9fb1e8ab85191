"""Django's backend without `database`, under each release. A mail's subject says whether it must arrive."""

import contextlib
import warnings
from datetime import timedelta

import django
from django.conf import settings
from django.core import mail
from django.db import transaction
from django.test import override_settings
from django.utils.translation import gettext_lazy

from cloudmail import EmailAdmin, EmailClient, InvalidMessageError, StoreError

warnings.simplefilter("error", DeprecationWarning)
warnings.simplefilter("error", PendingDeprecationWarning)
BACKEND = "cloudmail.django.EmailBackend"
settings.configure(
    DATABASES={name: {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{name}.db"} for name in ("default", "other")},
    **{"EMAIL_BACKEND": BACKEND} if django.VERSION < (6, 1) else {"MAILERS": {"default": {"BACKEND": BACKEND}}},
)
django.setup()


def send(subject, to="pat@example.com", **options):
    return mail.EmailMessage(subject, "text", to=[to], **options).send()


def waiting():
    return sum(EmailClient()._store.records.backlog().waiting.values())


def backend(**options):
    if django.VERSION < (6, 1):
        return mail.get_connection(**options)
    with override_settings(MAILERS={"default": {"BACKEND": BACKEND, "OPTIONS": options}}):
        return mail.mailers["default"]


def raises(error, action):
    with contextlib.suppress(error):
        action()
        return False
    return True


with transaction.atomic():
    assert send("yes: committed") == 1
    with contextlib.suppress(KeyError), transaction.atomic():
        send("no: savepoint rolled back")
        raise KeyError
    assert raises(InvalidMessageError, lambda: send("no: refused before the commit", to="nobody"))
    assert raises(InvalidMessageError, lambda: send("no: a name with no address", bcc=["Bob <>"]))
    assert waiting() == 0
assert waiting() == 1

with contextlib.suppress(KeyError), transaction.atomic(using="other"):
    with transaction.atomic():
        send("no: the other database rolled back")
    raise KeyError

rich = mail.EmailMultiAlternatives(
    "yes: Уведомление о доставке заказа номер 12345 в пункт выдачи",
    "žluťoučký",
    to=['"Doé, Jane" <jane@example.com>'],
    bcc=[gettext_lazy("hidden@example.com")],
)
rich.attach_alternative(f"<p>{'x' * 3000}</p>", "text/html")
rich.attach("Prüfbericht März.pdf", b"%PDF\0\xff", "application/pdf")
assert rich.send() == 1

odd = ["Doe, Jane <jane@example.com>", "b@example.com; c@example.com", "root@myhost"]
assert mail.EmailMessage("yes: odd addresses", "text", "Acme, Inc. <app@web-1>", odd, cc=["a@faß.example"]).send() == 1

elsewhere = [mail.EmailMessage("no: another queue", "text", to=["pat@example.com"]), mail.EmailMessage("no recipient")]
assert backend(queue="other", priority="low").send_messages(elsewhere) == 1
assert EmailClient(queue="other")._store.records.backlog().waiting["low"] == 1
assert raises(StoreError, lambda: backend(store="sqlite:///no/folder.db").send_messages(elsewhere))
assert backend(store="sqlite:///no/folder.db", fail_silently=True).send_messages(elsewhere) == 0

for options in (
    {"priority": "now"},
    {"tags": "a"},
    {"send_at": "noon"},
    {"idempotency_key": " "},
    {"transaction": 1},
    5,
):
    with transaction.atomic():
        elsewhere[0].cloudmail_options = options
        assert raises(InvalidMessageError, elsewhere[0].send)

elsewhere[0].cloudmail_options = {
    "tags": {"a": "b"},
    "priority": "high",
    "idempotency_key": "k",
    "send_at": timedelta(1),
}
with transaction.atomic():
    assert backend(queue="options").send_messages(elsewhere * 2) == 2
(record,) = EmailAdmin(queue="options").records()
assert (record.tags, record.priority, record.send_at > record.created_at) == ({"a": "b"}, "high", True)
