"""Whatever goes into a mail, a parser reads the same out of it. The examples are seeded."""

from contextlib import closing, suppress

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from cloudmail.errors import InvalidMessageError
from cloudmail.mail.address import Address
from cloudmail.mail.attachment import Attachment
from cloudmail.mail.message import MailMessage
from cloudmail.providers.smtp.relay import SmtpRelay
from tests.mail.reading import assert_legal, body, mailboxes, parse
from tests.providers.outgoing import ANN, BOB, CAT, SHOP, message, outgoing

BREAKS = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029\0"
TRAPS = [*" \t\"\\,;:<>()@.%'*=_", "  ", "=?", "?=", "=?utf-8?q?a?=", "x" * 90, "ž" * 30, "😀", "From ", "--"]
ASKED_FOR = {"From", "To", "Cc", "Subject", "X-Note"}
NEEDED = {"Date", "Message-ID", "MIME-Version", "Content-Type", "Content-Transfer-Encoding"}


def texts(characters, traps):
    return st.lists(st.text(characters, max_size=12) | st.sampled_from(traps), max_size=10).map("".join)


def lines(**characters):
    text = texts(st.characters(codec="utf-8", exclude_characters=BREAKS, **characters), TRAPS)
    return text.map(str.strip).filter(bool)


def messages(line):
    bodies = texts(st.characters(codec="utf-8"), [*TRAPS, "\n", "\r\n", "\r", "\n.\n", " \n", "y" * 1000])
    files = st.builds(Attachment, line, st.binary(max_size=200), content_type=st.just("application/octet-stream"))
    return st.builds(
        MailMessage,
        sender=st.builds(Address, st.just(SHOP), line),
        to=st.tuples(st.builds(Address, st.just(ANN), line), st.builds(Address, st.just(BOB), line)),
        cc=st.just(CAT),
        subject=line,
        text=bodies,
        html=st.none() | bodies,
        attachments=st.lists(files, max_size=2),
        headers=st.fixed_dictionaries({"X-Note": line}),
    )


def as_lf(text):
    return text and text.replace("\r\n", "\n")


@settings(max_examples=max(200, settings().max_examples))
@given(messages(lines()))
def test_python_reads_back_what_was_written(mail):
    data = outgoing(mail).as_bytes()
    parsed = parse(data)
    assert_legal(data)
    assert ASKED_FOR <= set(parsed) <= ASKED_FOR | NEEDED
    assert (parsed["Subject"], parsed["X-Note"]) == (mail.subject, mail.headers["X-Note"])
    for name, addresses in (("From", [mail.sender]), ("To", mail.to)):
        assert mailboxes(data, name) == [(address.name, address.email) for address in addresses]
    assert body(data, "plain") == as_lf(mail.text)
    assert mail.html is None or body(data, "html") == as_lf(mail.html)
    # get_filename() would strip the quotes or angle brackets around a name a second time.
    files = [part for part in parsed.walk() if part.is_attachment()]
    assert [(part["Content-Disposition"].params["filename"], part.get_content()) for part in files] == [
        (file.filename, file.content) for file in mail.attachments
    ]


@given(messages(lines()))
def test_from_mime_reads_back_what_was_written(mail):
    read = MailMessage.from_mime(outgoing(mail).as_bytes())
    assert (read.sender, read.to, read.subject) == (mail.sender, mail.to, mail.subject)
    assert (read.text, read.html, read.attachments) == (as_lf(mail.text), as_lf(mail.html), mail.attachments)


# Mailpit decodes names and filenames twice, so it cannot judge those that look like encoded words.
@settings(max_examples=40, phases=[Phase.generate])
@given(mail=messages(lines(exclude_categories=["Cc"]).filter(lambda line: "=?" not in line)))
def test_mailpit_reads_back_what_was_written(mailpit, mail):
    mailpit.clear()
    with closing(SmtpRelay(mailpit.host, mailpit.port)) as relay:
        relay.relay(outgoing(mail))
    [read] = mailpit.wait_for(1)
    assert read["Subject"] == mail.subject
    assert [Address(box["Address"], box["Name"]) for box in (read["From"], *read["To"])] == [mail.sender, *mail.to]
    assert as_lf(read["HTML"]) == as_lf(mail.html or "")
    assert as_lf(read["Text"]) == as_lf(mail.text) or not mail.text  # Without a text, Mailpit makes one up.
    assert [(file["FileName"], mailpit.part(read["ID"], file["PartID"])) for file in read["Attachments"]] == [
        (file.filename, file.content) for file in mail.attachments
    ]


@given(st.builds(Address, st.just(ANN), lines()))
def test_an_address_reads_back_from_its_own_text(address):
    assert message(to=f"{address}, {address}").to == (address, address)


@given(texts(st.characters(), [*TRAPS, ANN, "example.com", "[", "]", "xn--", "\n"]))
def test_any_text_is_an_address_or_is_refused(text):
    with suppress(InvalidMessageError):
        assert not any(set(email) & set(BREAKS) for email in message(to=text)._recipients)


MIME_TRAPS = [
    *TRAPS,
    *("\nTo: ", "\nSubject: ", "\n", "\n\n", "\n--b\n", "\n--b--", "\nContent-Transfer-Encoding: base64"),
    *("\nContent-Type: multipart/mixed; boundary=b", "\nContent-Type: text/plain; charset=", "idna", "utf-16", "\0"),
    *("\nContent-Disposition: attachment; filename*=", "; filename*0*=", "; filename*1=", "; boundary*=", "''"),
]


@given(texts(st.characters(codec="latin-1"), MIME_TRAPS))
def test_any_bytes_are_a_readable_message_or_are_refused(text):
    with suppress(InvalidMessageError):
        mail = MailMessage.from_mime(f"From: {SHOP}\nCc: {ANN}\nX: {text}".encode("latin-1", errors="replace"))
        assert repr([mail, mail.text, mail.html, mail.attachments, mail.headers, mail.to]).encode()
        assert outgoing(mail).as_bytes().endswith(b"\r\n")
