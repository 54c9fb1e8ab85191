"""Ordinary mail that other senders got wrong, as an SMTP server receives it."""

from contextlib import closing

import pytest

from cloudmail.errors import InvalidMessageError
from cloudmail.mail.address import Address
from cloudmail.mail.attachment import Attachment
from cloudmail.providers.smtp.relay import SmtpRelay
from tests.mail.reading import assert_legal, body, mailboxes, structure, unfolded
from tests.providers.outgoing import ANN, BOB, STAMP, message, outgoing, outgoing_mime

LOOKALIKE = "=?utf-8?q?hi=0D=0AX-Evil:_1?="
EML = b"From: shop@example.com\nTo: ann@example.com\nSubject: Hello\n\nHello there.\n"


@pytest.fixture
def deliver(smtp):
    def deliver(mail):
        relay.relay(mail)
        return smtp.mails[-1]

    with closing(SmtpRelay(smtp.host, smtp.port)) as relay:
        yield deliver


@pytest.mark.parametrize(
    "name", ["Doé, Jane", "Accounts Payable, Northern Regional Office, Example Manufacturing Holdings Limited"]
)
@pytest.mark.parametrize("form", [lambda name: Address(ANN, name), f'"{{}}" <{ANN}>'.format, f"{{}} <{ANN}>".format])
def test_a_name_with_commas_is_one_recipient(deliver, name, form):
    got = deliver(outgoing(to=form(name)))
    assert got.recipients == [ANN]
    assert mailboxes(got.raw, "To") == [(name, ANN)]


def test_a_long_cyrillic_subject_keeps_every_space(deliver):
    subject = "Уведомление о доставке заказа номер 12345 в пункт выдачи"
    assert deliver(outgoing(subject=subject)).message["Subject"] == subject


@pytest.mark.parametrize("name", ["List-Unsubscribe", "In-Reply-To", "References", "X-Trace"])
def test_a_long_token_stays_verbatim(deliver, name):
    value = f"<{'x' * 80}@example.com>"
    assert f"\r\n{name}: {value}\r\n".encode() in deliver(outgoing(headers={name: value})).raw


def test_white_space_around_a_subject_is_trimmed_and_a_break_inside_refused(deliver):
    assert unfolded(deliver(outgoing(subject=" Welcome\n")).raw, "Subject") == "Welcome"
    with pytest.raises(InvalidMessageError, match="subject has a line break"):
        message(subject="Welcome\nBcc: eve@example.com")


def test_text_that_looks_encoded_arrives_as_that_very_text(deliver):
    got = deliver(outgoing(subject=LOOKALIKE, to=Address(ANN, LOOKALIKE), attachments=Attachment(LOOKALIKE, b"x")))
    assert got.message["Subject"] == LOOKALIKE
    assert mailboxes(got.raw, "To") == [(LOOKALIKE, ANN)]
    assert next(got.message.iter_attachments()).get_filename() == LOOKALIKE
    assert b"X-Evil:" not in got.raw


def test_a_sharp_s_in_a_domain_does_not_become_another_domain(deliver):
    assert deliver(outgoing(to="a@faß.example")).recipients == ["a@xn--fa-hia.example"]
    source = EML.replace(ANN.encode(), "a@faß.example".encode())
    assert deliver(outgoing_mime(source)).recipients == ["a@xn--fa-hia.example"]


def test_addresses_split_by_a_semicolon_all_get_the_mail(deliver):
    assert deliver(outgoing(to=f"{ANN}; {BOB}")).recipients == [ANN, BOB]


def test_mail_to_bcc_only_is_delivered_with_the_address_hidden(deliver):
    got = deliver(outgoing(to=None, bcc=BOB))
    assert got.recipients == [BOB]
    assert BOB.encode() not in got.raw


def test_an_eml_loses_its_bcc_header_and_gains_crlf(deliver):
    got = deliver(outgoing_mime(EML.replace(b"Subject", b"BCC: Bob\n <bob@example.com>\nSubject")))
    assert got.recipients == [ANN, BOB]
    assert got.raw.endswith(EML.replace(b"\n", b"\r\n"))
    assert BOB.encode() not in got.raw


@pytest.mark.parametrize(
    "opening", [b"\n", b"  \t\r\n\n", b"\xef\xbb\xbf", b"\xef\xbb\xbf\n", b"\n\xef\xbb\xbf", b"From shop Mon Jan 1\n"]
)
def test_what_comes_before_the_headers_of_an_eml_is_dropped(deliver, opening):
    assert deliver(outgoing_mime(opening + EML)).raw == outgoing_mime(EML).as_bytes()


def test_a_very_long_html_line_is_wrapped_only_on_the_wire(deliver):
    html = f"<p>{'word. ' * 500}</p>"
    got = deliver(outgoing(text=None, html=html))
    assert_legal(got.raw)
    assert body(got.raw, "html") == html


def test_an_attached_8bit_mail_travels_unencoded(deliver):
    inner = "Subject: Hi\r\nContent-Type: text/plain; charset=utf-8\r\n\r\nŽluťoučký kůň\r\n".encode()
    got = deliver(outgoing(attachments=Attachment("forwarded.eml", inner)))
    [part] = got.message.iter_attachments()
    assert (part.get_content_type(), part["Content-Transfer-Encoding"]) == ("message/rfc822", "8bit")
    assert inner in got.raw
    assert got.options == ["BODY=8BITMIME"]


@pytest.mark.parametrize(("line", "eight_bit"), [("kůň", False), ("x" * 999, True)], ids=["8-bit", "long line"])
def test_an_attached_mail_that_cannot_travel_unencoded_goes_whole_as_a_file(smtp, deliver, line, eight_bit):
    smtp.eightbitmime = eight_bit
    inner = f"Subject: Hi\n\n{line}\n".encode()
    got = deliver(outgoing(attachments=Attachment("forwarded.eml", inner)))
    [part] = got.message.iter_attachments()
    assert_legal(got.raw)
    assert (part.get_content_type(), part.get_content()) == ("application/octet-stream", inner)


def test_a_filename_with_umlauts_and_a_space_is_kept(deliver):
    got = deliver(outgoing(attachments=Attachment("Prüfbericht März.pdf", b"%PDF")))
    assert next(got.message.iter_attachments()).get_filename() == "Prüfbericht März.pdf"


def test_an_inline_image_is_related_to_its_html(deliver):
    logo = Attachment("logo.png", b"\x89PNG", content_id="logo")
    got = deliver(outgoing(text=None, html='<img src="cid:logo">', attachments=logo))
    assert structure(got.message) == "related(html, png)"
    assert b"\r\nContent-ID: <logo>\r\n" in got.raw


@pytest.mark.parametrize("mail", [outgoing(html="<p>Hello</p>"), outgoing_mime(EML)], ids=["fields", "mime"])
def test_message_id_and_date_are_added_once_and_stay_the_same(deliver, mail):
    first, second = deliver(mail), deliver(mail)
    assert first.raw == second.raw
    assert first.message.get_all("Message-ID") == [STAMP.message_id]
    assert first.message.get_all("Date") == ["Tue, 14 Nov 2023 22:13:20 +0000"]


def test_an_attached_file_may_be_deleted_at_once(deliver, tmp_path):
    path = tmp_path / "report.pdf"
    path.write_bytes(b"%PDF\0\xff")
    mail = outgoing(attachments=Attachment.from_path(path))
    path.unlink()
    assert next(deliver(mail).message.iter_attachments()).get_content() == b"%PDF\0\xff"


@pytest.mark.parametrize("length", [997, 998, 999])
@pytest.mark.parametrize("before", ["", "short\n", "y" * 998 + "\n"], ids=len)
@pytest.mark.parametrize("after", ["", "short\n" * 300], ids=len)
def test_a_text_goes_unencoded_up_to_the_longest_legal_line(length, before, after):
    raw = outgoing(text=f"{before}{'x' * length}\n{after}").as_bytes()
    assert (b"Content-Transfer-Encoding: 7bit" in raw) == (length <= 998)
