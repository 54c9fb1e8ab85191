"""What goes over the wire, and what each reply means for the mail and for each recipient."""

import random
import tracemalloc

import pytest

from cloudmail.errors import NoAnswerError, PermanentRelayError, RelayUnavailableError, TransientRelayError
from cloudmail.mail.attachment import Attachment
from cloudmail.providers.base import RelayResult
from cloudmail.providers.smtp.connection import _blocks
from tests.providers.outgoing import ANN, BOB, CAT, SHOP, outgoing, outgoing_mime
from tests.support.script import DROP

ZOE = "zoë@example.com"
CROWD = [f"user{number}@example.com" for number in range(75)]
ACCOUNT_FAULTS = [
    "421 4.3.2 Shutting down",
    "432 4.3.2 Concurrent connections limit exceeded",
    "454 Throttling failure: Maximum sending rate exceeded",
    "530 5.7.0 Must issue a STARTTLS command first",
    "535 5.7.8 Bad credentials",
    "550 5.4.5 Daily user sending limit exceeded",
    "550 5.7.30 Basic authentication is not supported",
    "550 5.7.0 Too many emails per second",
    "550 Daily sending quota reached",
]


def to(address):
    return lambda step: step.argument == address


def beyond(count):
    return lambda step: len(step.mail.recipients) >= count


@pytest.fixture(params=["pipelining", "one command at a time"])
def either_pace(request, smtp):
    if request.param != "pipelining":
        smtp.on("ehlo", "250 localhost")


def test_the_server_gets_the_envelope_and_the_mails_own_bytes(smtp, relay):
    mail = outgoing(to=[ANN, BOB], bcc=CAT, envelope_sender="bounces@example.com", recipients=[BOB, CAT])
    assert relay.relay(mail) == RelayResult(provider_id="Q1")
    [got] = smtp.mails
    assert (got.sender, got.recipients, got.options) == ("bounces@example.com", [BOB, CAT], [])
    assert got.raw == mail.as_bytes()


@pytest.mark.parametrize("text", [".\n", "..\n.\n.x\n", "From me\n", "", ".dot\n" * 60_000], ids=range(5))
def test_dots_and_from_lines_arrive_as_written(smtp, relay, text):
    relay.relay(outgoing(text=text))
    assert smtp.mails[0].raw.partition(b"\r\n\r\n")[2] == text.replace("\n", "\r\n").encode()


def test_a_small_mail_is_one_write():
    mail = outgoing(html="<p>Hello</p>", attachments=Attachment("a.bin", b"abc"))
    assert list(_blocks(mail._wire())) == [mail.as_bytes() + b".\r\n"]


def test_a_large_attachment_is_never_held_whole_a_second_time():
    mail = outgoing(attachments=Attachment("large.bin", bytes(10_000_000)))
    tracemalloc.start()
    try:
        size = sum(map(len, _blocks(mail._wire())))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert size > 13_000_000
    assert peak < 2_000_000


def test_a_large_attachment_arrives_whole(smtp, relay):
    content = random.Random(1).randbytes(1_000_001)
    relay.relay(outgoing(attachments=Attachment("large.bin", content)))
    assert next(smtp.mails[0].message.iter_attachments()).get_content() == content


@pytest.mark.parametrize(
    ("reply", "provider_id"),
    [
        ("250 2.0.0 Ok: queued as 4Bx9k2", "4Bx9k2"),
        ("250 OK id=1tQ-0003-Xy", "1tQ-0003-Xy"),
        ("250 Ok 0100018c-7e1d-000000", "0100018c-7e1d-000000"),
        ("250 2.0.0 OK  1700000000 d9-20020a.51 - gsmtp", "1700000000 d9-20020a.51 - gsmtp"),
        ("250 2.0.0 Message accepted for delivery", None),
        ("250", None),
    ],
)
def test_the_providers_id_comes_from_the_last_reply(smtp, relay, reply, provider_id):
    smtp.on("dot", reply)
    assert relay.relay(outgoing()).provider_id == provider_id


@pytest.mark.parametrize("stage", ["mail", "data", "dot"])
@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ("451 4.3.0 Later", TransientRelayError),
        ("503 5.5.1 Bad sequence", TransientRelayError),
        ("550 5.7.1 Never", TransientRelayError),
        ("552 5.3.4 Never", PermanentRelayError),
    ],
)
def test_a_refusal_of_the_whole_mail_leaves_the_relay_usable(smtp, relay, either_pace, stage, reply, error):
    smtp.on(stage, reply, times=1)
    with pytest.raises(error, match=reply):
        relay.relay(outgoing())
    assert relay.relay(outgoing(to=BOB)) == RelayResult(provider_id="Q1")


@pytest.mark.parametrize("stage", ["mail", "rcpt", "data", "dot"])
@pytest.mark.parametrize("reply", ACCOUNT_FAULTS, ids=lambda reply: reply[:10])
def test_a_fault_of_the_account_fails_no_mail(smtp, relay, stage, reply):
    smtp.on(stage, reply)
    with pytest.raises(RelayUnavailableError, match=reply):
        relay.relay(outgoing(to=[ANN, BOB]))


@pytest.mark.parametrize(
    "reply",
    ["554 5.7.1 <ann@example.com>: Relay access denied", "550 relay not permitted", "550 5.7.1 Unable to relay"],
)
def test_relaying_denied_blames_the_missing_login_if_there_is_none(smtp, connect, reply):
    smtp.on("rcpt", reply)
    with pytest.raises(RelayUnavailableError, match="wants a login"):
        connect().relay(outgoing())
    smtp.users = {"ann": "secret"}
    assert connect("ann", "secret").relay(outgoing()).deferred == {ANN: reply}


def test_an_account_fault_at_one_recipient_defers_only_that_one(smtp, relay):
    smtp.on("rcpt", "554 5.7.1 Relay access denied", when=to(ANN))
    result = relay.relay(outgoing(to=[ANN, BOB]))
    assert (list(result.deferred), result.refused, smtp.mails[0].recipients) == ([ANN], {}, [BOB])


def test_each_recipient_has_an_outcome_of_their_own(smtp, relay, either_pace):
    smtp.on("rcpt", "450 4.2.0 Greylisted", when=to(BOB))
    smtp.on("rcpt", "550 5.1.1 No such user", when=to(CAT))
    assert relay.relay(outgoing(to=[CAT, ANN, BOB])) == RelayResult(
        provider_id="Q1", deferred={BOB: "450 4.2.0 Greylisted"}, refused={CAT: "550 5.1.1 No such user"}
    )
    assert [mail.recipients for mail in smtp.mails] == [[ANN]]


@pytest.mark.parametrize(("rset", "connection"), [("250 OK", 1), ("500 What?", 2), (DROP, 2)])
def test_answers_are_returned_when_nobody_is_accepted(smtp, relay, rset, connection):
    smtp.on("rcpt", "450 Later", when=to(BOB))
    smtp.on("rcpt", "550 5.1.1 Never", when=to(CAT))
    smtp.on("rset", rset)
    assert relay.relay(outgoing(to=[BOB, CAT])) == RelayResult(
        deferred={BOB: "450 Later"}, refused={CAT: "550 5.1.1 Never"}
    )
    relay.relay(outgoing())
    assert [mail.connection for mail in smtp.mails] == [connection]


def test_a_server_that_wants_data_for_nobody_is_sent_none(smtp, relay):
    smtp.on("rcpt", "550 5.1.1 Never", when=to(CAT))
    smtp.wants_data_for_nobody = True
    assert relay.relay(outgoing(to=CAT)) == RelayResult(refused={CAT: "550 5.1.1 Never"})
    relay.relay(outgoing())
    assert [(mail.connection, mail.recipients) for mail in smtp.mails] == [(2, [ANN])]


@pytest.mark.parametrize(
    ("reply", "outcome"), [("451 Later", "deferred"), ("554 Spam", "deferred"), ("552 Message too big", "refused")]
)
def test_a_refused_recipient_is_remembered_when_data_fails(smtp, relay, reply, outcome):
    smtp.on("rcpt", "550 5.1.1 Never", when=to(CAT))
    smtp.on("dot", reply)
    result = relay.relay(outgoing(to=[ANN, CAT]))
    assert result.refused[CAT] == "550 5.1.1 Never"
    assert reply in getattr(result, outcome)[ANN]


def test_a_refused_recipient_does_not_hide_that_the_others_may_have_the_mail(smtp, relay):
    smtp.on("rcpt", "550 5.1.1 Never", when=to(CAT))
    smtp.on("dot", DROP)
    with pytest.raises(NoAnswerError, match="may have it"):
        relay.relay(outgoing(to=[ANN, CAT]))


def test_after_a_421_among_the_recipients_nobody_counts_as_accepted(smtp, relay):
    smtp.on("rcpt", "421 Closing", when=to(BOB))
    with pytest.raises(RelayUnavailableError):
        relay.relay(outgoing(to=[ANN, BOB]))
    assert not smtp.mails


@pytest.mark.parametrize("reply", ["452 4.5.3 Enough", "552 Enough", "550 Too many recipients"])
def test_too_many_recipients_continues_in_a_new_transaction(smtp, relay, either_pace, reply):
    smtp.on("rcpt", reply, when=beyond(30))
    assert relay.relay(outgoing(to=CROWD)) == RelayResult(provider_id="Q1")
    assert [mail.recipients for mail in smtp.mails] == [CROWD[:30], CROWD[30:60], CROWD[60:]]


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("452 4.2.2 Mailbox full", "deferred"),
        ("552 5.2.2 Mailbox full", "refused"),
        ("552 Mailbox full", "refused"),
        ("552 Too many recipients", "deferred"),
    ],
)
def test_a_452_or_552_that_stays_is_about_that_recipient(smtp, relay, reply, outcome):
    smtp.on("rcpt", reply, when=to(BOB))
    assert getattr(relay.relay(outgoing(to=[ANN, BOB, CAT])), outcome) == {BOB: reply}
    assert [mail.recipients for mail in smtp.mails] == [[ANN, CAT]]


@pytest.mark.parametrize("stage", ["mail", "rcpt", "data", "body"])
@pytest.mark.parametrize("action", [DROP, "421 Closing", "530 Log in"])
def test_once_someone_has_the_mail_a_fault_only_defers_the_rest(smtp, relay, stage, action):
    smtp.on(stage, action, when=lambda _: smtp.mails)
    smtp.on("rcpt", "452 Too many recipients", when=beyond(1))
    result = relay.relay(outgoing(to=[ANN, BOB, CAT]))
    assert (result.provider_id, list(result.deferred), result.refused) == ("Q1", [BOB, CAT], {})


def test_a_reply_that_quotes_the_mail_is_cut_short(smtp, relay):
    smtp.on("dot", "554-Refused:\r\n" + "554-\x1b[2J private words\r\n" * 200 + "554 THE END")
    with pytest.raises(TransientRelayError) as caught:
        relay.relay(outgoing())
    assert str(caught.value).isprintable()
    assert len(str(caught.value)) < 400


def test_a_mail_over_the_servers_size_is_refused_without_being_sent(smtp, relay):
    mail = outgoing(attachments=Attachment("a.bin", bytes(5000)))
    smtp.max_size = len(mail.as_bytes())
    relay.relay(mail)
    with pytest.raises(PermanentRelayError, match=f"takes at most {smtp.max_size:,}"):
        relay.relay(outgoing(attachments=Attachment("a.bin", bytes(5003))))
    assert smtp.mails[0].options == [f"SIZE={smtp.max_size}"]
    assert [line for _, line in smtp.commands].count("DATA") == 1


def test_a_refusal_in_the_middle_of_the_body_is_heard(smtp, relay):
    smtp.on("body", "552 5.3.4 Too large")
    with pytest.raises(PermanentRelayError, match=r"too large \(27,\d{3},\d{3} bytes on the wire\): 552"):
        relay.relay(outgoing(attachments=Attachment("a.bin", bytes(20_000_000))))


def test_an_international_recipient_is_sent_with_smtputf8(smtp, relay):
    relay.relay(outgoing(to=ZOE))
    [got] = smtp.mails
    assert got.recipients == [ZOE]
    assert "SMTPUTF8" in got.options
    assert f"To: {ZOE}\r\n".encode() in got.raw


def test_without_smtputf8_an_international_recipient_is_refused_alone(smtp, relay):
    smtp.smtputf8 = False
    result = relay.relay(outgoing(to=[ZOE, ANN]))
    assert list(result.refused) == [ZOE]
    assert "SMTPUTF8" in result.refused[ZOE]
    assert smtp.mails[0].recipients == [ANN]
    assert smtp.mails[0].raw.isascii()
    assert list(relay.relay(outgoing(to=ZOE)).refused) == [ZOE]


@pytest.mark.parametrize(
    "fields", [{"sender": ZOE}, {"sender": ZOE, "envelope_sender": SHOP}, {"envelope_sender": ZOE}, {"reply_to": ZOE}]
)
def test_without_smtputf8_an_international_sender_fails_the_mail(smtp, relay, fields):
    smtp.smtputf8 = False
    with pytest.raises(PermanentRelayError, match="SMTPUTF8"):
        relay.relay(outgoing(**fields))


def test_international_text_and_domains_need_no_extension(smtp, relay):
    relay.relay(outgoing(to="Zoë <a@faß.example>", subject="Příliš", text="žluťoučký kůň"))
    [got] = smtp.mails
    assert (got.recipients, got.options, got.raw.isascii()) == (["a@xn--fa-hia.example"], [], True)


@pytest.mark.parametrize(
    ("subject", "options"),
    [(b"plain", ["BODY=8BITMIME"]), (b"caf\xe9", ["BODY=8BITMIME"]), ("café".encode(), ["BODY=8BITMIME", "SMTPUTF8"])],
)
@pytest.mark.parametrize("offered", [True, False])
def test_raw_8bit_mail_is_declared_where_possible_and_never_refused(smtp, relay, subject, options, offered):
    smtp.smtputf8 = smtp.eightbitmime = offered
    source = b"From: shop@example.com\r\nTo: ann@example.com\r\nSubject: %s\r\n\r\n%s\r\n" % (subject, b"\xe9" * 2000)
    relay.relay(outgoing_mime(source))
    assert smtp.mails[0].raw.endswith(source)
    assert smtp.mails[0].options == (options if offered else [])
