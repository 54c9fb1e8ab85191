"""Relays that send through Django, in a project whose own backend is cloudmail's."""

import base64
import json
from pathlib import Path

import pytest

from cloudmail import Attachment, EmailAdmin, EmailClient, MailMessage
from tests.apps.django_project import in_django
from tests.support.programs import ROOT
from tests.support.web import Response, WebServer

LOGO = b"\x89PNG\r\n\x1a\n\0\xff"
POSTMARK = "anymail.backends.postmark.EmailBackend"


class Postmark(WebServer):
    def respond(self, request):
        with Path("received.jsonl").open("a") as received:
            print(json.dumps(request.json), file=received)
        return Response.of_json({"ErrorCode": 0, "Message": "OK", "MessageID": "m1", "To": request.json["To"]})


@pytest.fixture(autouse=True)
def _settings(monkeypatch, sqlite_url):
    monkeypatch.setenv("CLOUDMAIL_STORE", sqlite_url)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "examples/anymail_events"))


def states():
    with EmailAdmin() as admin:
        return {record.subject: record.state for record in admin.records()}


def test_the_recipe_reaches_the_provider_with_unsubscribe_headers_and_inline_images(django_python):
    files = [Attachment("logo.png", LOGO, content_id="logo"), Attachment("terms.txt", "Podmínky")]
    fields = {"html": '<img src="cid:logo">', "attachments": files, "unsubscribe": "https://example.com/leave"}
    with EmailClient() as client:
        client.send(MailMessage(sender="shop@example.com", to="pat@example.com", subject="News", **fields))
    code = """
        from anymail.message import attach_inline_image
        from cloudmail import EmailDispatcher
        message = mail.EmailMultiAlternatives("From Django", "text", "shop@example.com", ["pat@example.com"])
        message.extra_headers["List-Unsubscribe"] = "<https://example.com/leave>"
        content_id = attach_inline_image(message, b"GIF89a", subtype="gif")
        message.attach_alternative(f'<img src="cid:{content_id}">', "text/html")
        message.send()
        EmailDispatcher(relay="python:tracking:make_relay", threads=1).drain()
    """
    with Postmark() as postmark:
        account = {"POSTMARK_SERVER_TOKEN": "x", "POSTMARK_API_URL": postmark.url}
        in_django(django_python, code, ANYMAIL=account, ANYMAIL_BACKEND=POSTMARK)

    news, from_django = map(json.loads, Path("received.jsonl").read_text().splitlines())
    assert states() == {"News": "sent", "From Django": "sent"}
    assert {each["Name"]: each["Value"] for each in news["Headers"]} == {
        "List-Unsubscribe": "<https://example.com/leave>",
        "List-Unsubscribe-Post": "List-Unsubscribe=One-Click",
    }
    assert [
        (each["Name"], each.get("ContentID"), base64.b64decode(each["Content"])) for each in news["Attachments"]
    ] == [
        ("logo.png", "cid:logo", LOGO),
        ("terms.txt", None, "Podmínky".encode()),
    ]
    assert {"Name": "List-Unsubscribe", "Value": "<https://example.com/leave>"} in from_django["Headers"]
    assert f'src="{from_django["Attachments"][0]["ContentID"]}"' in from_django["HtmlBody"]


def test_the_recipe_does_not_start_without_a_providers_backend(django_python):
    code = """
        from cloudmail import ConfigurationError, EmailDispatcher
        try:
            EmailDispatcher(relay="python:tracking:make_relay")
        except ConfigurationError as error:
            print(error)
    """
    assert "ANYMAIL_BACKEND" in in_django(django_python, code)


@pytest.mark.parametrize(
    "hand_over",
    ["'Fwd', list(outgoing.recipients)", "outgoing.message.subject, ['qa@example.com']"],
    ids=["to", "subject"],
)
def test_a_mail_that_a_relay_hands_back_to_the_backend_waits_and_says_why(django_python, hand_over):
    code = f"""
        from contextlib import suppress
        from cloudmail import EmailDispatcher, RelayUnavailableError
        class Relay:
            calls = 0
            def relay(self, outgoing):
                self.calls += 1
                subject, to = {hand_over}
                if self.calls < 5:
                    backend = mail.get_connection() if django.VERSION < (6, 1) else mail.mailers.default
                    backend.fail_silently = True
                    backend.send_messages([mail.EmailMessage(subject, "text", "shop@example.com", to)])
        send("Hello")
        with suppress(RelayUnavailableError):
            EmailDispatcher(relay=Relay(), threads=1).drain()
    """
    in_django(django_python, code)
    with EmailAdmin() as admin:
        (record,) = admin.records()
    assert (record.state, record.attempts) == ("pending", 0)
    assert "own Django backend" in record.last_error


def test_a_relay_may_send_an_alert_through_the_backend(django_python):
    code = """
        from cloudmail import EmailDispatcher
        class Relay:
            def relay(self, outgoing):
                if outgoing.message.subject == "Hello":
                    mail.send_mail("Alert", "text", "shop@example.com", ["ops@example.com"])
        send("Hello")
        for _ in range(2):
            EmailDispatcher(relay=Relay(), threads=1).drain()
    """
    in_django(django_python, code)
    assert states() == {"Hello": "sent", "Alert": "sent"}
