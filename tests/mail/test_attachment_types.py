"""What an attachment's Content-Type tells a reader."""

import re
from email.header import decode_header, make_header

import pytest

from cloudmail.mail.attachment import Attachment
from tests.mail.reading import assert_legal, parse, written


def only_file(attachment):
    data = written(attachments=attachment)
    assert_legal(data)
    [part] = parse(data).iter_attachments()
    return part


@pytest.mark.parametrize("name", ["a b.pdf", "Přehled září.pdf", 'a "b";\\.pdf', "ž" * 900 + ".pdf", "dopis č. 1.eml"])
def test_the_name_is_also_in_the_type_for_readers_without_rfc_2231(name):
    part = only_file(Attachment(name, b"Subject: x\r\n\r\n"))
    [value] = re.findall(r';\s+name="([^"]*)"$', dict(part.raw_items())["Content-Type"])
    assert str(make_header(decode_header(value))) == name == part.get_filename()


def test_a_name_in_the_callers_type_is_the_only_one():
    part = only_file(Attachment("a.pdf", b"x", content_type="application/pdf; name=b.pdf"))
    assert dict(part.raw_items())["Content-Type"] == "application/pdf; name=b.pdf"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
@pytest.mark.parametrize("name", ["note.txt", "list.csv", "page.html"])
def test_unicode_text_is_read_as_it_was_written(name, encoding):
    assert only_file(Attachment(name, "Grüße".encode(encoding))).get_content() == "Grüße"


def test_a_character_may_lie_anywhere_in_a_large_file():
    assert Attachment("a.txt", b"a" + "ü".encode() * 2**20).content_type == "text/plain; charset=utf-8"


@pytest.mark.parametrize(
    ("content", "content_type"),
    [
        ("Grüße".encode("cp1252"), "text/plain"),
        ("Grü".encode()[:-1], "text/plain"),
        ("Grüße".encode(), "text/plain; charset=iso-8859-1"),
        ("Grüße".encode(), "application/pdf"),
    ],
)
def test_no_charset_is_guessed_or_overridden(content, content_type):
    assert Attachment("a", content, content_type=content_type).content_type == content_type
