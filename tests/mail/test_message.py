"""What a message accepts, and what it refuses by name."""

import copy
import itertools
import pickle
from dataclasses import FrozenInstanceError

import pytest

from cloudmail.errors import InvalidMessageError
from cloudmail.mail.attachment import Attachment
from tests.providers.outgoing import ANN, BOB, message

FILE = Attachment("a.txt", b"x")


def people(count, start=0):
    return [f"user{number}@example.com" for number in range(start, start + count)]


@pytest.mark.parametrize(
    ("text", "is_html"),
    [
        ("<!DOCTYPE html><p>Hi", True),
        ('\ufeff\n<?xml version="1.0"?><!-- a > b --><HTML lang="en">', True),
        ("Use the <html> tag", False),
        ("<b>Hi</b>", False),
        ("<htmlish>", False),
    ],
)
def test_body_is_html_only_if_it_is_a_whole_document(text, is_html):
    mail = message(text=None, body=text)
    assert (mail.html, mail.text) == ((text, None) if is_html else (None, text))


def test_a_message_does_not_change_with_what_it_was_made_from():
    to, headers, content = [ANN], {"X-Note": "one"}, bytearray(b"one")
    mail = message(to=to, headers=headers, attachments=[Attachment("a.txt", content)])
    to.append(BOB)
    headers.clear()
    content.clear()
    assert mail == message(headers={"X-Note": "one"}, attachments=Attachment("a.txt", b"one"))
    with pytest.raises(FrozenInstanceError):
        mail.subject = "Other"


def test_a_message_can_be_copied_pickled_and_hashed():
    mail = message(attachments=FILE, tags={"user": "42"})
    assert len({mail, copy.deepcopy(mail), pickle.loads(pickle.dumps(mail))}) == 1


def test_no_repr_shows_a_body_or_a_context():
    mail = message(text="private", html="private", attachments=Attachment("a.txt", b"private"))
    templated = message(subject=None, text=None, template="reset", context={"link": "private"})
    assert "private" not in repr([mail, mail.attachments, templated])


def test_the_limits_themselves_are_allowed():
    mail = message(to=people(1000), attachments=[FILE] * 1000, tags={str(number): "" for number in range(16)})
    assert len(mail._recipients) == 1000


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"sender": None}, "sender must be one address"),
        ({"sender": f"{ANN}, {BOB}"}, "sender must be one address"),
        ({"envelope_sender": "bounces"}, "envelope_sender: 'bounces' is not a valid address"),
        ({"to": []}, "no recipient"),
        ({"subject": None, "text": None}, "the mail is empty"),
        ({"subject": 42}, "subject must be a str"),
        ({"subject": "a\u2028b"}, "subject has a line break"),
        ({"subject": "a\0b"}, "subject has a NUL"),
        ({"text": b"bytes"}, "text must be a str"),
        ({"html": "half an emoji \ud83d"}, "html is not valid Unicode"),
        ({"body": "Hello"}, "body cannot be given together"),
        ({"template": "reset"}, "template takes the place"),
        ({"language": "cs"}, "need a template"),
        ({"attachments": "a.txt"}, "Attachment.from_path"),
        ({"attachments": [Attachment("a.png", b"", content_id="a")] * 2}, "same content_id"),
        ({"headers": [("X-Note", "one")]}, "headers must be a dict"),
        ({"headers": {"X Note": "one"}}, "header name 'X Note'"),
        ({"headers": {"X-Note": "one\r\nBcc: eve@example.com"}}, "header X-Note has a line break"),
        ({"headers": {"X-Note": "one", "x-note": "two"}}, "given twice"),
        ({"headers": {"BCC": BOB}}, "use bcc="),
        ({"headers": {"In-Reply-To": "<é@example.com>"}}, "In-Reply-To must be plain ASCII"),
        ({"headers": {"References": "x" * 998}}, "References has a word that does not fit"),
        ({"headers": {"Sender": "nobody"}}, "Sender: 'nobody' is not a valid address"),
        ({"tags": {"user": 42}}, "tag 'user' must be a str"),
        ({"tags": {"user": "x" * 257}}, "at most 256 characters"),
        ({"unsubscribe": "http://example.com/stop"}, "unsubscribe must be an https URL"),
        ({"unsubscribe": "https://example.com/>, <mailto:eve"}, "unsubscribe must be an https URL"),
        ({"unsubscribe": "https://user@/stop"}, "unsubscribe must be an https URL"),
        ({"unsubscribe": "https://[/stop"}, "unsubscribe must be an https URL"),
        ({"unsubscribe": "https://example.com", "headers": {"List-Unsubscribe": "<x>"}}, "leave them out"),
        ({"to": people(600), "bcc": people(401, start=600)}, "too many recipients"),
        ({"to": itertools.repeat(ANN)}, "too many recipients"),
        ({"attachments": itertools.repeat(FILE)}, "too many attachments"),
        ({"tags": {str(number): "" for number in range(17)}}, "too many tags"),
        ({"subject": "x" * 300_000}, "subject is too long"),
        ({"subject": "x" * 200_000, "headers": {"X-Note": "x" * 100_000}}, "256 KiB of headers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_refused_with_its_field_and_cause(fields, complaint):
    with pytest.raises(InvalidMessageError, match=complaint):
        message(**fields)


@pytest.mark.parametrize(
    ("attachment", "content_type"),
    [
        (Attachment("Report.PDF", b""), "application/pdf"),
        (Attachment("data.csv", "žluťoučký"), "text/csv; charset=utf-8"),
        (Attachment("backup.tar.gz", b""), "application/gzip"),
        (Attachment("backup.tgz", b""), "application/octet-stream"),
        (Attachment("README", b""), "application/octet-stream"),
        (Attachment("a.txt", b"", content_type='text/plain; charset="latin-1"'), 'text/plain; charset="latin-1"'),
    ],
)
def test_an_attachments_type_follows_from_its_name_unless_given(attachment, content_type):
    assert attachment.content_type == content_type


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: Attachment(" ", b""), "filename is empty"),
        (lambda: Attachment("a\nb", b""), "filename has a line break"),
        (lambda: Attachment("a.txt", 42), "content must be bytes"),
        (lambda: Attachment("a.txt", b"", content_type="text"), "type/subtype"),
        (lambda: Attachment("a.txt", b"", content_type="multipart/mixed"), "cannot be multipart"),
        (lambda: Attachment("a.txt", b"", content_id="my logo"), "content_id"),
        (lambda: Attachment.from_path("absent.pdf"), "'absent.pdf' cannot be read: No such file"),
        (lambda: Attachment.from_path(None), "path must be"),
        (lambda: Attachment.from_path("a\0b"), "path must be"),
    ],
)
def test_a_mistake_in_an_attachment_is_refused_with_its_cause(make, complaint):
    with pytest.raises(InvalidMessageError, match=complaint):
        make()


def test_an_attachment_of_text_is_written_in_the_charset_that_it_names():
    assert Attachment("a.csv", "žluť", content_type="text/csv; charset=windows-1250").content == b"\x9elu\x9d"
    with pytest.raises(InvalidMessageError, match="cannot be written in ascii"):
        Attachment("a.csv", "žluť", content_type='text/csv; charset="ascii"')


def test_an_unsubscribe_link_may_have_brackets():
    assert message(unsubscribe="https://example.com/u?ids[]=1").unsubscribe.endswith("ids[]=1")
