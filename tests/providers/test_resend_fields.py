"""What Resend is asked to send, and what is refused because it would arrive changed."""

import json
from base64 import b64decode
from contextlib import suppress

import jsonschema
import pytest

from cloudmail.errors import InvalidMessageError, PermanentRelayError
from cloudmail.mail.address import Address
from cloudmail.mail.attachment import Attachment
from tests.providers.outgoing import ANN, BOB, CAT, SHOP, STAMP, outgoing, outgoing_mime

HEAD = b"From: shop@example.com\nTo: ann@example.com\nSubject: Hello\n"
EVERYTHING = {
    "sender": Address(SHOP, 'Doé, "Jane"'),
    "cc": BOB,
    "bcc": CAT,
    "reply_to": "Help <help@example.com>",
    "subject": "Příliš žluťoučký",
    "html": '<img src="cid:logo">',
    "attachments": [Attachment("logo.png", b"\x89PNG", content_id="logo"), Attachment("März.pdf", b"%PDF\0\xff")],
    "headers": {"X-Note": "café"},
    "unsubscribe": "https://example.com/stop",
}


def multipart(subtype, *parts):
    body = b"".join(b"--b\n%s\n" % part for part in parts)
    return HEAD + b"Content-Type: multipart/%s; boundary=b\n\n%s--b--\n" % (subtype, body)


@pytest.fixture
def sent(resend_server, resend_relay):
    def send(mail):
        """The request's fields, less the tag that names the mail."""
        resend_relay.relay(mail)
        fields = dict(resend_server.requests[-1].json)
        *tags, own = fields.pop("tags")
        assert own == {"name": "cloudmail_id", "value": mail.id}
        return fields | {"tags": tags} if tags else fields

    return send


@pytest.fixture
def validate(shared):
    """Checks a request against Resend's specification, and allows no field that it does not name."""
    spec = json.loads((shared / "resend/openapi.json").read_bytes())
    for name in ("SendEmailRequest", "Attachment", "Tag"):
        spec["components"]["schemas"][name]["additionalProperties"] = False
    operation = spec["paths"]["/emails"]["post"]
    schema = operation["requestBody"]["content"]["application/json"]["schema"] | {"components": spec["components"]}
    validator = jsonschema.Draft202012Validator(schema)

    def check(request):
        validator.validate(request.json)
        for header in operation["parameters"]:
            jsonschema.validate(request.headers[header["name"]], header["schema"])

    return check


def test_every_field_is_passed_on_as_text(sent):
    assert sent(outgoing(**EVERYTHING, tags={"user": "42"})) == {
        "from": r'"Doé, \"Jane\"" <shop@example.com>',
        "to": [ANN],
        "cc": [BOB],
        "bcc": [CAT],
        "reply_to": ["Help <help@example.com>"],
        "subject": "Příliš žluťoučký",
        "text": "Hello there.\n",
        "html": '<img src="cid:logo">',
        "headers": {
            "X-Note": "café",
            "List-Unsubscribe": "<https://example.com/stop>",
            "List-Unsubscribe-Post": "List-Unsubscribe=One-Click",
            "Message-ID": STAMP.message_id,
        },
        "attachments": [
            {"filename": "logo.png", "content": "iVBORw==", "content_type": "image/png", "content_id": "logo"},
            {"filename": "März.pdf", "content": "JVBERgD/", "content_type": "application/pdf"},
        ],
        "tags": [{"name": "user", "value": "42"}],
    }


def test_mime_becomes_the_fields_that_it_was_written_from(sent):
    mail = outgoing(**EVERYTHING)
    from_mime = sent(outgoing_mime(mail.as_bytes(), recipients=mail.recipients))
    assert from_mime["headers"].pop("Date") == STAMP.date_text
    assert from_mime == sent(mail)


def test_requests_are_valid_under_resends_specification(resend_server, resend_relay, validate, shared):
    resend_relay.relay(outgoing(**EVERYTHING, tags={"user": "42"}))
    for path in shared.glob("corpus/*/*.eml"):
        with suppress(InvalidMessageError, PermanentRelayError):
            resend_relay.relay(outgoing_mime(path.read_bytes()))
    assert len(resend_server.requests) > 20
    for request in resend_server.requests:
        validate(request)


def test_only_the_remaining_recipients_are_named(sent):
    fields = sent(outgoing(to=[ANN, BOB], cc=[BOB, "dan@example.com"], bcc=CAT, recipients=[BOB, CAT]))
    assert (fields["to"], fields.get("cc"), fields["bcc"]) == ([BOB], None, [CAT])


def test_cc_takes_the_place_of_a_to_that_is_settled(sent):
    fields = sent(outgoing(cc=BOB, bcc=CAT, recipients=[BOB, CAT]))
    assert (fields["to"], fields.get("cc"), fields["bcc"]) == ([BOB], None, [CAT])


def test_an_international_recipient_is_refused_alone(resend_server, resend_relay):
    assert "non-ASCII" in resend_relay.relay(outgoing(to=["zoë@example.com", ANN])).refused["zoë@example.com"]
    assert list(resend_relay.relay(outgoing(to="zoë@example.com")).refused) == ["zoë@example.com"]
    assert [mail["to"] for mail in resend_server.mails] == [[ANN]]


def test_a_tag_that_resend_would_refuse_stays_behind(sent):
    fields = sent(outgoing(tags={"plan": "pro-1", "email": ANN, "a b": "c", "empty": ""}))
    assert fields["tags"] == [{"name": "plan", "value": "pro-1"}]


def test_the_callers_own_message_id_is_the_only_one(sent):
    assert sent(outgoing(headers={"message-id": "<mine@example.com>"}))["headers"] == {
        "message-id": "<mine@example.com>"
    }


def test_an_attached_mail_keeps_its_bytes(sent):
    inner = b"Subject:   odd\r\n\tspacing\r\n\r\ncaf\xe9\r\n"
    fields = sent(outgoing_mime(multipart(b"mixed", b"\nSee this.", b"Content-Type: message/rfc822\n\n" + inner)))
    [file] = fields["attachments"]
    assert (file["filename"], b64decode(file["content"])) == ("part-1.eml", inner)


def test_trace_headers_are_left_out(sent):
    fields = sent(outgoing_mime(b"Received: one\nReceived: two\nX-Note: =?utf-8?q?caf=C3=A9?=\n" + HEAD + b"\nHello"))
    assert fields["headers"] == {"X-Note": "café", "Message-ID": STAMP.message_id}


@pytest.mark.parametrize(
    ("filename", "content_type"),
    [("a.xml", "text/xml"), ("a.JPG", "image/jpeg"), ("a.pdf", "application/octet-stream"), ("logo", "image/png")],
)
def test_an_extension_that_does_not_contradict_the_type_is_accepted(sent, filename, content_type):
    assert sent(outgoing(attachments=Attachment(filename, b"x", content_type=content_type)))["attachments"]


@pytest.mark.parametrize(
    ("filename", "content", "given", "expected"),
    [
        ("a.csv", b"x", "application/vnd.ms-excel", "text/csv"),
        ("a.CSV", "Grüße".encode(), "application/vnd.ms-excel", "text/csv; charset=utf-8"),
        ("a.csv", b"\xfc", "text/plain; charset=cp1252", "text/csv; charset=cp1252"),
        ("a.zip", b"x", "application/x-zip-compressed", "application/zip"),
        ("a.jpg", b"x", "image/pjpeg", "image/jpeg"),
        ("a.pdf", b"x", "application/force-download", "application/pdf"),
        ("a.ics", b"METHOD:REQUEST", "text/plain", "text/calendar; charset=utf-8; method=REQUEST"),
    ],
)
def test_a_browsers_name_for_a_type_becomes_the_extensions_type(sent, filename, content, given, expected):
    [file] = sent(outgoing(attachments=Attachment(filename, content, content_type=given)))["attachments"]
    assert file["content_type"] == expected


@pytest.mark.parametrize(
    ("filename", "stored"), [("a.txt", "text/plain"), ("a.xml", "text/xml"), ("a.csv", "application/octet-stream")]
)
def test_a_stored_type_that_resend_takes_is_sent_unchanged(sent, filename, stored):
    """A retry whose fields differ from the first attempt's gets a 409."""
    file = Attachment._trusted(filename, "Grüße".encode(), stored, None)
    assert sent(outgoing(attachments=file))["attachments"][0]["content_type"] == stored


def test_fifty_recipients_are_accepted(sent):
    assert len(sent(outgoing(bcc=[f"user{number}@example.com" for number in range(49)]))["bcc"]) == 49


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"to": None, "bcc": BOB}, "Bcc only"),
        ({"bcc": BOB, "recipients": [BOB]}, "Bcc only"),
        ({"to": None, "cc": BOB}, "no recipient in To"),
        ({"bcc": [f"user{number}@example.com" for number in range(50)]}, "more than 50 recipients"),
        ({"attachments": Attachment("a.bin", bytes(30_000_000))}, "more than 40 MB"),
        ({"attachments": Attachment("a.png", b"x", content_type="application/pdf")}, "'a.png', whose extension"),
        ({"attachments": Attachment("a.png", b"x", content_type="application/vnd.ms-excel")}, "whose extension"),
        ({"envelope_sender": "bounces@example.com"}, "envelope sender"),
        ({"sender": "zoë@example.com"}, "non-ASCII"),
        ({"subject": None}, "no subject"),
    ],
)
def test_what_resend_cannot_carry_fails_with_the_reason(resend_server, resend_relay, fields, reason):
    with pytest.raises(PermanentRelayError, match=reason):
        resend_relay.relay(outgoing(**fields))
    assert not resend_server.requests


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (b"DKIM-Signature: v=1\n" + HEAD + b"\nHello", "signed"),
        (multipart(b"signed", b"\nHello", b"Content-Type: application/pgp-signature\n\nx"), "signed"),
        (multipart(b"encrypted", b"Content-Type: application/pgp-encrypted\n\nx"), "encrypted"),
        (HEAD + b"Content-Type: application/pkcs7-mime\n\nx", "encrypted"),
        (multipart(b"report", b"\nHello"), "multipart/report"),
        (multipart(b"mixed", b"\nOne", b"\nTwo"), "further body"),
        (multipart(b"mixed", b"\nOne", b"Content-Type: text/html\n\nTwo"), "follow each other"),
        (multipart(b"alternative", b"\nOne", b"Content-Type: text/x-amp-html\n\nTwo"), "text/x-amp-html"),
        (HEAD + b"Content-Type: multipart/mixed; boundary=b\n\nHello", "boundary"),
        (HEAD + b"Content-Type: text/plain; charset=x-unknown\n\ncaf\xe9", "x-unknown"),
        (HEAD + b"Content-Transfer-Encoding: x-uuencode\n\nbegin", "x-uuencode"),
        (HEAD + b"X-Tag: one\nX-Tag: two\n\nHello", "second X-Tag"),
        (HEAD + b"X-Note: =?utf-8?q?hi=0D=0AX-Evil:_1?=\n\nHello", "X-Note header"),
        (HEAD.replace(b"From:", b"From: shop@example.com, ") + b"\nHello", "several senders"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mime_that_fields_cannot_express_fails_with_the_reason(resend_server, resend_relay, source, reason):
    with pytest.raises(PermanentRelayError, match=reason):
        resend_relay.relay(outgoing_mime(source))
    assert not resend_server.requests
