"""Finished MIME: as bytes, as a message of the email package, and as real programs wrote it."""

import email
import email.policy
import pickle
import re
from contextlib import closing, suppress
from email.headerregistry import Address as HeaderAddress
from email.message import EmailMessage
from email.mime.text import MIMEText

import pytest

from cloudmail.errors import InvalidMessageError
from cloudmail.mail.address import Address
from cloudmail.mail.message import MailMessage
from cloudmail.providers.smtp.relay import SmtpRelay
from tests.mail.reading import assert_legal, body, mailboxes, parse, unfolded
from tests.providers.outgoing import ANN, BOB, CAT, SHOP, STAMP, message, outgoing, outgoing_mime

HEAD = b"From: shop@example.com\r\nTo: ann@example.com\r\n"
SUBJECT = "Уведомление о доставке заказа номер 12345 в пункт выдачи"


@pytest.fixture
def corpus(shared):
    messages = {path.name + path.parent.name: path.read_bytes() for path in shared.glob("corpus/*/*.eml")}
    assert len(messages) > 40
    return messages


def with_the_allowed_edits(source):
    """Worked out line by line, so as to share nothing with the code that it checks."""
    lines = source.splitlines()
    if re.match(rb"From +[^ :]", lines[0]):
        del lines[0]
    names = {line.partition(b":")[0].strip().lower() for line in lines[: lines.index(b"")]}
    assert b"bcc" not in names
    stamps = {b"Date": STAMP.date_text, b"Message-ID": STAMP.message_id}
    added = [name + b": " + value.encode() for name, value in stamps.items() if name.lower() not in names]
    return b"".join(line + b"\r\n" for line in added + lines)


def test_every_real_message_reaches_the_server_byte_for_byte(smtp, corpus):
    with closing(SmtpRelay(smtp.host, smtp.port)) as relay:
        for name, source in corpus.items():
            try:
                mail = outgoing_mime(source)
            except InvalidMessageError as error:
                mail = outgoing_mime(source, recipients=ANN, envelope_sender=SHOP)
                assert "names no" in str(error), name  # noqa: PT017
            relay.relay(mail)
            assert smtp.mails[-1].recipients == list(mail.recipients), name
            assert smtp.mails[-1].raw == with_the_allowed_edits(source), name


def test_every_real_message_is_read_as_pythons_parser_reads_it(corpus):
    for name, source in corpus.items():
        mail, parsed = MailMessage.from_mime(source, recipients=ANN, envelope_sender=SHOP), parse(source)
        assert mail.subject == parsed.get("Subject", ""), name
        if not mail.contents.loss:
            for subtype, text in (("plain", mail.text), ("html", mail.html)):
                if (part := parsed.get_body([subtype])) and part.get_content_charset():
                    assert text.rstrip() == part.get_content().replace("\r\n", "\n").rstrip(), name


@pytest.mark.parametrize("policy", [email.policy.compat32, email.policy.default], ids=["compat32", "default"])
def test_every_real_message_can_be_sent_after_the_email_package_parsed_it(corpus, policy):
    for name, source in corpus.items():
        given = (source, email.message_from_bytes(source, policy=policy))
        direct, parsed = (MailMessage.from_mime(form, recipients=ANN, envelope_sender=SHOP) for form in given)
        assert (parsed.subject, parsed.to, parsed.html) == (direct.subject, direct.to, direct.html), name


@pytest.mark.parametrize(
    ("header", "recipients"),
    [
        (f"Team: {ANN}, Bob <{BOB}>;, {CAT}", [ANN, BOB, CAT]),
        (f"undisclosed-recipients:;\r\nBcc: {BOB}", [BOB]),
        (f"Doe, Ann <{ANN}>; {BOB}", [ANN, BOB]),
        (f"=?utf-8?q?Do=C3=A9,_Ann?= <{ANN}>", [ANN]),
        (f'"{BOB}, <{CAT}>" <{ANN}>', [ANN]),
        (f"ann(a (nested, one) comment)@example.com, , <@route.example:{BOB}>", [ANN, BOB]),
        (f"{ANN}\r\nTo: {BOB}\r\nCc: ANN@example.com", [ANN, BOB]),
    ],
)
def test_the_envelope_comes_from_the_headers(header, recipients):
    assert list(outgoing_mime(f"From: {SHOP}\r\nTo: {header}\r\n\r\nHello".encode()).recipients) == recipients


def test_sender_comes_before_from_and_a_given_envelope_before_both():
    source = HEAD + b"Sender: bob@example.com\r\n\r\nHello\r\n"
    assert outgoing_mime(source).envelope_sender == BOB
    mail = outgoing_mime(source, recipients=[CAT], envelope_sender="bounces@example.com")
    assert (mail.recipients, mail.envelope_sender) == ((CAT,), "bounces@example.com")
    assert mail.as_bytes().endswith(source)


def test_only_the_bcc_headers_are_removed_and_not_a_line_of_the_body():
    source = HEAD + b"Resent-Bcc: cat@example.com\r\nBcc: bob@example.com\r\n\r\nBcc: stays\r\n"
    assert MailMessage.from_mime(source).data == HEAD + b"\r\nBcc: stays\r\n"


def test_the_fields_can_be_read_and_survive_pickling():
    original = message(to=Address(ANN, "Doé, Ann"), cc=BOB, bcc=CAT, subject=SUBJECT, html="<p>Příliš</p>")
    mail = pickle.loads(pickle.dumps(MailMessage.from_mime(outgoing(original).as_bytes(), recipients=[ANN, BOB, CAT])))
    for field in ("sender", "to", "cc", "bcc", "subject", "text", "html", "attachments"):
        assert getattr(mail, field) == getattr(original, field), field


@pytest.mark.parametrize(
    ("value", "subject"),
    [
        ("=?utf-8?b?xQ==?=\r\n =?UTF-8?b?vg?= a", "ž a"),
        ("=?iso-8859-2*cs?q?=BE_?= =?utf-8?q?b?=", "ž b"),
        ("=?x-unknown?q?caf=E9?=", "caf\ufffd"),
        ("=?hex?q?abc?=", "abc"),
        ("=?utf-8?b?x?=", "=?utf-8?b?x?="),
        ("=?utf-7?q?+2D0-?=", "\ufffd"),
    ],
)
def test_an_odd_subject_is_read_as_far_as_it_can_be(value, subject):
    assert MailMessage.from_mime(HEAD + f"Subject: {value}\r\n\r\n".encode()).subject == subject


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (HEAD.decode(), "takes bytes"),
        (b"", "does not begin with a header"),
        (b"Dear Ann,\nhello", "does not begin with a header"),
        (HEAD.decode().encode("utf-16"), "UTF-8"),
        (b"From: shop@example.com\n\nTo: ann@example.com", "give recipients"),
        (b"To: ann@example.com\n\nHello", "give envelope_sender"),
        (HEAD + b"Cc: bob\r\n", "'bob' is not a valid address"),
        (HEAD + b"Cc: zo\xeb@example.com\r\n", "is not a valid address"),
        (HEAD + b"Cc: " + b",".join(b"%d@example.com" % number for number in range(1000)), "too many recipients"),
        (HEAD + b"X-Note: x\r\n" * 30_000, "256 KiB"),
        (HEAD + b"Content-Transfer-Encoding: binary\r\n\r\n\x89PNG\r\n\x1a\n\0", "raw binary"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_cannot_be_sent_is_refused_with_the_cause(source, complaint):
    with pytest.raises(InvalidMessageError, match=complaint):
        MailMessage.from_mime(source)


@pytest.mark.parametrize("unit", ['"', '\\"', "a,", "(", "=?a?q?a?= ", ';"'])
def test_a_header_as_long_as_allowed_is_read_or_refused_without_stalling(unit):
    """Each of these would take a quadratic reader far beyond the time limit of a test."""
    value = '"' + unit * (250_000 // len(unit))
    with pytest.raises(InvalidMessageError):
        message(to=value)
    for name in ("Reply-To", "Subject", "Content-Type"):
        with suppress(InvalidMessageError):
            mail = MailMessage.from_mime(HEAD + f"{name}: {value}\r\n\r\nHello".encode())
            assert mail.reply_to or mail.subject or mail.contents.loss


def test_parts_nested_without_end_are_sent_but_not_unpacked():
    levels = b"".join(b"Content-Type: multipart/mixed; boundary=%d\r\n\r\n--%d\r\n" % (n, n) for n in range(3000))
    assert MailMessage.from_mime(HEAD + levels).contents.loss == "so many MIME parts"


def test_an_email_message_is_written_without_the_email_packages_faults():
    name = "Accounts Payable, Northern Regional Office, Example Manufacturing Holdings Limited"
    token = f"<{'x' * 80}@example.com>"
    source = EmailMessage()
    source["From"], source["Bcc"], source["Subject"], source["In-Reply-To"] = SHOP, BOB, SUBJECT, token
    source["To"] = HeaderAddress(name, addr_spec=ANN), HeaderAddress("Doé, Jane", "a", "faß.example")
    source.set_content("From here on\n")
    source.add_attachment(b"%PDF", "application", "pdf", filename="Prüfbericht März.pdf")
    mail = outgoing_mime(source)
    data = mail.as_bytes()
    assert_legal(data)
    assert mail.recipients == (ANN, "a@xn--fa-hia.example", BOB)
    assert mailboxes(data, "To") == [(name, ANN), ("Doé, Jane", "a@xn--fa-hia.example")]
    assert (parse(data)["Subject"], unfolded(data, "In-Reply-To")) == (SUBJECT, token)
    assert body(data, "plain") == "From here on\n"
    assert next(parse(data).iter_attachments()).get_filename() == "Prüfbericht März.pdf"
    assert source["Bcc"] == BOB


def test_a_legacy_message_with_unencoded_headers_is_encoded():
    source = MIMEText("Příliš", "plain", "utf-8")
    source["From"], source["To"], source["Subject"] = SHOP, f"Doé, Jane <{ANN}>", SUBJECT
    source["Content-Description"] = "Prüfbericht"
    data = outgoing_mime(source).as_bytes()
    assert_legal(data)
    assert (mailboxes(data, "To"), parse(data)["Subject"]) == ([("Doé, Jane", ANN)], SUBJECT)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (EmailMessage, "Subject", "=?utf-8?q?hi=0D=0AX-Evil:_1?="),
        (lambda: MIMEText("Hello"), "Subject", "hi\nX-Evil: 1"),
    ],
)
def test_a_header_cannot_smuggle_in_another(kind, name, value):
    source = kind()
    source[name] = value
    with pytest.raises(InvalidMessageError, match="Subject has a line break"):
        MailMessage.from_mime(source, recipients=ANN, envelope_sender=SHOP)


@pytest.mark.parametrize("payload", ["žluťoučký", 42, ["not a message"]])
def test_a_message_that_the_email_package_cannot_write_is_refused(payload):
    source = email.message_from_bytes(HEAD)
    source.set_payload(payload)
    with pytest.raises(InvalidMessageError):
        MailMessage.from_mime(source)


@pytest.mark.parametrize("to", [f"{ANN}; {BOB}", f"Ann <{ANN}>; Žofie <{BOB}>", f"{ANN}; {BOB};"])
def test_an_email_message_keeps_the_recipients_that_the_email_package_drops(to):
    source = EmailMessage()
    source["From"], source["To"] = SHOP, to
    assert [address.email for address in MailMessage.from_mime(source).to] == [ANN, BOB]


@pytest.mark.parametrize("to", [f"{ANN} {BOB}", f"Ann <{ANN}> Bob <{BOB}>"])
def test_an_email_message_with_nothing_between_two_recipients_is_refused(to):
    source = EmailMessage()
    source["From"], source["To"] = SHOP, to
    with pytest.raises(InvalidMessageError, match="fix it in To"):
        MailMessage.from_mime(source)


def test_a_header_that_is_none_is_left_out():
    source = MIMEText("Hi")
    source["From"], source["To"], source["Cc"], source["Subject"] = SHOP, ANN, None, None
    assert b"None" not in MailMessage.from_mime(source).data
