"""The MIME that a message's fields become."""

import pytest

from cloudmail.mail.attachment import Attachment
from cloudmail.mail.mime.wire import Base64
from tests.mail.reading import assert_legal, body, mailboxes, parse, structure, unfolded, written
from tests.providers.outgoing import ANN, outgoing

LOGO = Attachment("logo.png", b"\x89PNG", content_id="<logo>")
REPORT = Attachment("report.pdf", b"%PDF")
INVITATION = Attachment("invite.ics", b"BEGIN:VCALENDAR\r\nMETHOD:REQUEST\r\nEND:VCALENDAR\r\n")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "plain"),
        ({"text": None}, "plain"),
        ({"text": None, "html": "Hi"}, "html"),
        ({"html": "Hi"}, "alternative(plain, html)"),
        ({"attachments": LOGO}, "mixed(plain, png)"),
        ({"html": "Hi", "attachments": [REPORT, LOGO]}, "mixed(alternative(plain, related(html, png)), pdf)"),
        ({"html": "Hi", "attachments": INVITATION}, "mixed(alternative(plain, html, calendar), calendar)"),
        ({"attachments": Attachment("feed.ics", b"BEGIN:VCALENDAR\r\n")}, "mixed(plain, calendar)"),
    ],
)
def test_a_mail_has_only_the_levels_that_it_needs(fields, expected):
    data = written(**fields)
    assert_legal(data)
    assert structure(parse(data)) == expected


def test_an_invitations_type_repeats_its_method():
    parts = [part for part in parse(written(attachments=INVITATION)).walk() if part.get_content_subtype() == "calendar"]
    assert [(part.get_param("method"), part.get_payload(decode=True)) for part in parts] == [
        ("REQUEST", INVITATION.content)
    ] * 2


def test_unsubscribe_is_one_click():
    data = written(unsubscribe="https://example.com/stop?token==?a")
    assert unfolded(data, "List-Unsubscribe") == "<https://example.com/stop?token==?a>"
    assert unfolded(data, "List-Unsubscribe-Post") == "List-Unsubscribe=One-Click"


def test_the_callers_own_date_and_message_id_are_the_only_ones():
    mail = parse(written(headers={"date": "Mon, 01 Jan 2024 00:00:00 +0000", "Message-Id": "<mine@example.com>"}))
    assert mail.get_all("Date") == ["Mon, 01 Jan 2024 00:00:00 +0000"]
    assert mail.get_all("Message-ID") == ["<mine@example.com>"]


def test_in_headers_that_programs_read_only_the_names_are_encoded():
    data = written(headers={"Sender": f"Doé, Ann <{ANN}>", "List-Id": "Café <cafe.example.com>"})
    assert mailboxes(data, "Sender") == [("Doé, Ann", ANN)]
    assert unfolded(data, "List-Id") == "=?utf-8?b?Q2Fmw6k=?= <cafe.example.com>"


@pytest.mark.parametrize("text", ["x" * 5000, "word " * 2000 + "end", "é" * 3000, "a" + " " * 2000 + "b"], ids=len)
def test_very_long_text_in_any_place_stays_legal_and_whole(text):
    data = written(subject=text, to=f"{text} <{ANN}>", text=text, attachments=Attachment(text, b""))
    assert_legal(data)
    assert parse(data)["Subject"] == body(data, "plain") == next(parse(data).iter_attachments()).get_filename() == text
    assert mailboxes(data, "To") == [(text, ANN)]


def test_a_thousand_recipients_fit_on_legal_lines():
    people = [f"user{number}@example.com" for number in range(1000)]
    data = written(to=people)
    assert_legal(data)
    assert unfolded(data, "To") == ", ".join(people)


@pytest.mark.parametrize("size", [0, 1, 56, 57, 58, 116_735, 116_736, 116_737, 233_472])
def test_the_size_is_known_without_encoding_the_attachments(size):
    content = bytes(range(256)) * (size // 256) + bytes(size % 256)
    wire = outgoing(attachments=Attachment("a.bin", content))._wire()
    assert wire.size == len(bytes(wire))
    assert next(parse(bytes(wire)).iter_attachments()).get_content() == content
    assert all(len(line) <= 76 for line in b"".join(Base64(content)).split(b"\r\n"))
