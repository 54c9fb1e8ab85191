"""No password, key or body gets into a log, an error or a record, even when a server echoes it."""

import base64
import traceback

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudmail import Attachment, MailMessage, RelayResult, RelayUnavailableError, StoreError
from cloudmail.scrub import MAX_REASON_BYTES, scrub
from tests.dispatch.rig import ANN, logged, mail
from tests.support.azurite import KEY
from tests.support.postgres import Postgres
from tests.support.resend import error
from tests.support.smtp import SmtpServer

PASSWORD = "correct-horse-7f3a"
TOKEN = "c2f1e9a07b5d4e38a6"
LINK = f"https://shop.example.com/reset?token={TOKEN}"
BODY = f"Dear Ann,\nchoose a new password at {LINK} within the hour.\n"


def everything_shown(rig, caplog, relay, message=None):
    """The log, the record, and the error if there is one, after a dispatcher has tried the mail."""
    mail_id = rig.client.send(message or mail(text=BODY))
    dispatcher, raised = rig.dispatcher(relay, retry_delay="1h"), ""
    try:
        dispatcher.drain()
    except RelayUnavailableError as unavailable:
        raised = "".join(traceback.format_exception(unavailable))
    record = rig.record(mail_id)
    assert record.last_error
    return f"{[vars(each) for each in caplog.records]} {record} {raised} {dispatcher!r}"


@pytest.mark.parametrize(
    ("stage", "code"), [("auth", 535), ("mail", 451), ("rcpt", 450), ("rcpt", 550), ("dot", 554), ("dot", 421)]
)
def test_an_smtp_server_that_echoes_the_password_and_the_body(rig, caplog, stage, code):
    login = base64.b64encode(f"\0shop\0{PASSWORD}".encode()).decode()
    with SmtpServer(users={"shop": PASSWORD}) as smtp:
        smtp.on(stage, f"{code} Disliked {PASSWORD} and {login} and {LINK}")
        shown = everything_shown(rig, caplog, smtp.url.replace("://", f"://shop:{PASSWORD}@"))
    assert "Disliked" in shown
    assert [secret for secret in (PASSWORD, login, TOKEN) if secret in shown] == []


@pytest.mark.parametrize("start", ["Your link, Zoë, is good for an hour:", "Ваша ссылка:" * 9], ids=["qp", "base64"])
def test_a_server_that_quotes_the_body_as_it_was_encoded(rig, smtp, caplog, start):
    lines = []

    def quote_the_body(step):
        lines.extend(step.mail.raw.decode().partition("\r\n\r\n")[2].splitlines())
        return f"554 Disliked {' '.join(lines[-3:])}"

    smtp.on("dot", quote_the_body)
    shown = everything_shown(rig, caplog, smtp.url, mail(text=f"{start} {LINK}"))
    assert "Disliked" in shown
    assert [line for line in lines if len(line) >= 10 and line[-10:] in shown] == []


def test_a_server_that_quotes_a_mail_that_was_given_as_mime(rig, smtp, caplog):
    smtp.on("dot", f"554 Disliked {LINK}")
    message = MailMessage.from_mime(f"From: shop@example.com\nTo: {ANN}\n\n{BODY}".encode())
    shown = everything_shown(rig, caplog, smtp.url, message)
    assert "Disliked" in shown
    assert TOKEN not in shown


@pytest.mark.parametrize("status", [401, 422, 500])
def test_a_resend_that_echoes_the_key_and_the_body(rig, resend_server, caplog, status):
    resend_server.on(error(status, "validation_error", f"Disliked {resend_server.api_key} and {LINK}"))
    shown = everything_shown(rig, caplog, "resend://")
    assert "Disliked" in shown
    assert resend_server.api_key not in shown
    assert TOKEN not in shown


@pytest.mark.parametrize(
    "action",
    [
        lambda outgoing: ValueError(f"Disliked {outgoing.message.text}"),
        lambda outgoing: ValueError("Disliked", outgoing, outgoing.message),
        lambda outgoing: ValueError("Disliked", outgoing.as_bytes()[-120:]),
        lambda _: OSError(f"Disliked https://shop:{PASSWORD}@provider.example.com/send"),
        lambda _: RelayResult(refused={ANN: f"Disliked {LINK}"}),
    ],
    ids=["text", "repr", "bytes", "url", "result"],
)
def test_a_users_relay_that_quotes_what_it_was_given(rig, relay, caplog, action):
    relay.on(action)
    shown = everything_shown(rig, caplog, relay)
    assert "Disliked" in shown
    assert TOKEN not in shown
    assert PASSWORD not in shown


@pytest.mark.parametrize(
    ("body", "quoted", "secret"),
    [
        ("Your code is 493817. It lasts an hour.", "code is 493817", "493817"),
        ("Open /r?token=Zk3x9QpL2mV8&u=1", "token=Zk3x9QpL2mV8", "Zk3x9"),
        ("Open /r?token=Zk3x9QpL2mV8&u=1", "near zk3x9qpl...", "zk3x9"),
        ("Váš kód: 4938", "obsahuje 4938", "4938"),
        ("Enter 493 817 now", "saw '493 817'", "817"),
        ("Enter KXQT-WMRB now", "saw KXQT-WMRB", "WMRB"),
        ("Your new password: marmalade", "password: marmalade", "marmalade"),
    ],
)
def test_a_server_that_quotes_a_short_secret(rig, smtp, caplog, body, quoted, secret):
    smtp.on("dot", f"554 5.7.1 Disliked {quoted} (rule 7731)")
    mail_id = rig.client.send(mail(text=body))
    rig.drain(smtp.url)
    shown = [rig.record(mail_id).last_error, *(line for line in logged(caplog) if "Disliked" in line)]
    assert [secret in text.partition("554 5.7.1 Disliked")[2] for text in shown] == [False, False]
    assert "(rule 7731)" in shown[0]


def test_masking_leaves_the_address_and_ordinary_words(rig, smtp):
    smtp.on("rcpt", reply := "550 5.1.1 ann1984@example.com: account unknown here")
    mail_id = rig.client.send(mail(to="ann1984@example.com", text="Hi ann1984, your account is here: 550 5.1.1"))
    rig.drain(smtp.url)
    assert rig.record(mail_id).last_error.endswith(reply)


def test_our_own_reason_is_not_taken_for_a_quotation(rig, resend_server):
    file = Attachment("a.pdf", b"%PDF", content_type="application/vnd.ms-excel")
    mail_id = rig.client.send(mail(attachments=[file]))
    rig.drain("resend://")
    assert "does not match application/vnd.ms-excel" in rig.record(mail_id).last_error


@pytest.mark.parametrize("store_kind", ["azure", "postgres"])
def test_a_store_that_goes_away_under_a_mail_and_so_ends_a_drain(any_rig, link, relay, gate, caplog):
    relay.on(gate)
    any_rig.client.send(mail(text=BODY))
    dispatcher = any_rig.start(relay, url=link.url)
    gate.wait_for_arrival()
    link.cut()
    gate.open()
    with pytest.raises(StoreError) as raised:
        any_rig.drain(relay, url=link.url)
    dispatcher.stop(timeout=0.1)
    shown = f"{logged(caplog, 0)} {traceback.format_exception(raised.value)} {dispatcher!r}"
    assert "the store is unavailable" in shown
    assert [secret for secret in (KEY, Postgres.password, TOKEN) if secret in shown] == []


@given(st.text(), st.text())
def test_any_text_becomes_one_short_printable_line_without_the_secret(before, after):
    line = scrub(before + PASSWORD + after * 50, [PASSWORD])
    assert line.isprintable()
    assert len(line.encode()) <= MAX_REASON_BYTES
    assert PASSWORD not in line
