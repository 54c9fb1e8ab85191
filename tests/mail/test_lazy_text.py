"""A lazy translation counts as its text."""

import pytest
from django.utils.functional import lazy, lazystr
from django.utils.safestring import SafeString, mark_safe

from cloudmail import Address, Attachment, InvalidMessageError, MailMessage
from cloudmail.payload.context import pack_context, unpack_context
from cloudmail.rendering.templates import Templates


def message(text):
    return MailMessage(
        sender=Address("shop@example.com", text("Obchod")),
        to=text("Ann <ann@example.com>, bob@example.com"),
        cc=[text("cat@example.com")],
        subject=text("Vítejte"),
        body=text("Dobrý den"),
        attachments=Attachment(text("účet.txt"), text("Děkujeme")),
        headers={"X-Note": text("poznámka")},
        tags={"kind": text("welcome")},
    )


def test_every_field_takes_lazy_text():
    assert message(lazystr) == message(str)
    assert type(message(lazystr).subject) is str


def test_lazy_text_is_queued_in_a_context_as_its_text():
    assert unpack_context(*pack_context({"words": [lazystr("Ahoj")]})) == {"words": ["Ahoj"]}


def test_lazy_html_is_not_queued_since_it_would_come_back_escaped():
    with pytest.raises(InvalidMessageError, match="cannot queue"):
        pack_context({"words": lazy(mark_safe, SafeString)("<b>Ahoj</b>")})


def test_empty_lazy_text_is_blank():
    context = {"url": "https://example.com", "name": lazystr(" ")}
    assert "Hello,\n" in Templates().render("password_reset", "en", context).text


@pytest.mark.parametrize("value", [b"Hello", 42, str, lazy(int, int)(1)], ids=["bytes", "int", "class", "lazy int"])
def test_other_values_do_not_pass_for_text(value):
    with pytest.raises(InvalidMessageError, match="subject must be a str"):
        MailMessage(sender="shop@example.com", to="ann@example.com", subject=value)
