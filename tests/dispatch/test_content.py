"""What the dispatcher itself does to a mail: rendering it late, and redirecting it."""

from pathlib import Path

import pytest

from cloudmail import DrainResult, MailMessage
from tests.dispatch.rig import ANN, BOB, EVA, mail

WELCOME = """{% extends "layout.html" %}
{% block subject %}Welcome, {{ name }}{% endblock %}
{% block content %}<p>You have {{ 100 // seats }} points.</p>{% endblock %}
"""


@pytest.fixture
def templates():
    Path("mails/welcome").mkdir(parents=True)
    Path("mails/welcome/en.html").write_text(WELCOME)
    return "mails"


def send_late(rig, **context):
    message = MailMessage(sender="shop@example.com", to=ANN, template="welcome", context=context)
    return rig.client.send(message, render="dispatch")


def test_a_template_that_only_the_dispatcher_has_is_rendered_there(any_rig, relay, templates):
    mail_id = send_late(any_rig, name="Zoë", seats=4)
    assert any_rig.drain(relay, templates=templates) == DrainResult(sent=1)
    assert "You have 25 points." in relay.calls[0].mail.message.text
    assert any_rig.record(mail_id).subject == "Welcome, Zoë"


@pytest.mark.parametrize(
    ("context", "cause"), [({"seats": 4}, "name"), ({"name": "Ann", "seats": 0}, "ZeroDivisionError")]
)
def test_a_mail_that_cannot_be_rendered_fails_with_the_cause(rig, relay, templates, context, cause):
    mail_id = send_late(rig, **context)
    rig.send()
    assert rig.drain(relay, templates=templates) == DrainResult(sent=1, failed=1)
    assert cause in rig.record(mail_id).last_error


def test_a_mail_whose_template_was_missing_can_be_retried(rig, relay, templates):
    mail_id = send_late(rig, name="Ann", seats=1)
    assert rig.drain(relay) == DrainResult(failed=1)
    assert "welcome" in rig.record(mail_id).last_error
    rig.store.records.retry(mail_id)
    assert rig.drain(relay, templates=templates) == DrainResult(sent=1)


def test_redirect_to_replaces_every_recipient_on_every_relay(rig, smtp):
    mail_id = rig.client.send(mail(to=ANN, cc=BOB, bcc=EVA))
    smtp.on("connect", "421 4.3.2 Not now", times=1)
    rig.drain([smtp.url, smtp.url], redirect_to="qa@example.com")
    [received] = smtp.mails
    assert received.recipients == ["qa@example.com"]
    assert not any(address.encode() in received.raw for address in (ANN, BOB, EVA))
    assert rig.record(mail_id).recipients == {ANN: "sent", BOB: "sent", EVA: "sent"}


def test_redirecting_does_not_take_an_attribute_of_a_users_relay_for_a_limit(rig, relay, gate):
    relay.connections = 1
    relay.on(gate)
    rig.send_many(2)
    rig.start(relay, redirect_to="qa@example.com")
    gate.wait_for_arrival(2)
