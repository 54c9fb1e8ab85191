"""Connecting, TLS, logging in, and keeping connections."""

import socket
import traceback
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import astuple
from urllib.parse import unquote

import pytest

from cloudmail.errors import (
    CloudMailError,
    ConfigurationError,
    NoAnswerError,
    RelayUnavailableError,
    TransientRelayError,
)
from cloudmail.mail.attachment import Attachment
from cloudmail.providers.choice import relay_from_url
from cloudmail.providers.smtp.account import Timeouts
from cloudmail.providers.smtp.relay import SmtpRelay
from tests.providers.outgoing import ANN, outgoing
from tests.support.script import DROP, Gate, delay
from tests.support.waiting import wait_until

PASSWORD = "pässwörd-9f3k"


@pytest.mark.parametrize("tls", ["starttls", "implicit"])
def test_login_and_mail_travel_under_verified_tls(smtp, connect, tls):
    smtp.tls, smtp.users = tls, {"ann": PASSWORD}
    connect("ann", PASSWORD, tls=tls, cafile=smtp.ca_file).relay(outgoing())
    assert [login.tls for login in smtp.logins] == [True]
    assert (smtp.mails[0].tls, smtp.mails[0].login) == (True, "ann")


@pytest.mark.parametrize("tls", ["starttls", "implicit", None])
@pytest.mark.parametrize("certificate", ["untrusted", "expired", "wrong-host"])
def test_a_bad_certificate_stops_the_password_from_being_sent(smtp, connect, tls, certificate):
    smtp.tls, smtp.certificate, smtp.users = tls or "starttls", certificate, {"ann": PASSWORD}
    with pytest.raises(RelayUnavailableError, match=r"certificate that is not trusted.*cafile"):
        connect("ann", PASSWORD, tls=tls, cafile=smtp.ca_file).relay(outgoing())
    assert not smtp.logins
    assert not smtp.mails


def test_certificates_are_verified_without_a_cafile_too(smtp, relay):
    smtp.tls = "starttls"
    with pytest.raises(RelayUnavailableError, match="not trusted"):
        relay.relay(outgoing())


def test_a_server_that_must_offer_starttls_and_does_not_gets_no_password(smtp, connect):
    smtp.users = {"ann": PASSWORD}
    with pytest.raises(RelayUnavailableError, match=r"no STARTTLS.*tls=off"):
        connect("ann", PASSWORD, tls="starttls").relay(outgoing())
    assert not smtp.logins


def test_tls_off_keeps_to_plain_text(smtp, connect):
    smtp.tls = "starttls"
    connect(tls="off").relay(outgoing())
    assert not smtp.mails[0].tls


def test_a_refused_starttls_does_not_fall_back_to_plain_text(smtp, connect):
    smtp.tls, smtp.users = "starttls", {"ann": PASSWORD}
    smtp.on("starttls", "454 4.7.0 TLS not available")
    with pytest.raises(RelayUnavailableError, match="TLS not available"):
        connect("ann", PASSWORD, cafile=smtp.ca_file).relay(outgoing())
    assert not smtp.logins


def test_implicit_tls_to_a_plain_port_names_the_ports(connect):
    with pytest.raises(RelayUnavailableError, match=r"TLS handshake.*465"):
        connect(tls="implicit").relay(outgoing())


@pytest.mark.parametrize(
    ("host", "port", "tls"),
    [
        ("smtp.example.com", 465, "implicit"),
        ("smtp.example.com", 587, "starttls"),
        ("localhost.example.com", 25, "starttls"),
        ("192.0.2.1", 25, "starttls"),
        ("LOCALHOST", 25, "if offered"),
        ("::1", 25, "if offered"),
    ],
)
def test_tls_follows_from_port_and_host(host, port, tls):
    assert SmtpRelay(host, port)._account.tls == tls
    assert SmtpRelay(host, port, tls="off")._account.tls == "off"


@pytest.mark.parametrize("mechanism", ["PLAIN", "LOGIN"])
def test_credentials_go_as_utf8(smtp, connect, mechanism):
    smtp.users, smtp.mechanisms = {"zoë": PASSWORD}, [mechanism]
    connect("zoë", PASSWORD).relay(outgoing())
    assert smtp.mails[0].login == "zoë"


def test_each_new_connection_fetches_a_token(smtp, connect):
    relay = connect("ann", token=iter(["first", "second"]).__next__)
    for token in ("first", "second"):
        smtp.users = {"ann": token}
        relay.relay(outgoing())
        relay.close()
    assert [(login.mechanism, login.secret) for login in smtp.logins] == [("XOAUTH2", "first"), ("XOAUTH2", "second")]


def test_a_refused_token_is_reported_with_the_servers_verdict(smtp, connect):
    smtp.users = {"ann": "current"}
    with pytest.raises(RelayUnavailableError, match="username and token: 535"):
        connect("ann", token=lambda: "expired").relay(outgoing())


@pytest.mark.parametrize("refusal", ["535 5.7.8 No", "504 5.5.4 Not here"])
def test_a_server_that_offers_plain_and_takes_only_login(smtp, connect, refusal):
    smtp.users = {"ann": PASSWORD}
    smtp.on("auth", refusal, when=lambda _: smtp.logins[-1].mechanism == "PLAIN")
    relay = connect("ann", PASSWORD)
    for _ in range(2):
        relay.relay(outgoing())
        relay.close()
    assert [login.mechanism for login in smtp.logins] == ["PLAIN", "LOGIN", "LOGIN"]


@pytest.mark.parametrize("auth", ["plain", "login"])
def test_auth_names_the_one_mechanism_that_is_tried(smtp, auth):
    smtp.users = {"ann": "changed"}
    with pytest.raises(RelayUnavailableError, match="refused the login"):
        relay_from_url(f"smtp://ann:old@{smtp.host}:{smtp.port}?auth={auth.title()}").relay(outgoing())
    assert [login.mechanism for login in smtp.logins] == [auth.upper()]


def test_auth_entra_logs_in_with_a_token_from_settings_alone(smtp, managed_identity, monkeypatch):
    monkeypatch.setenv("CLOUDMAIL_SMTP_PASSWORD", "for another relay")
    smtp.users = {"shop@example.com": managed_identity.token}
    with closing(relay_from_url(f"smtp://shop%40example.com@{smtp.host}:{smtp.port}?auth=entra")) as relay:
        relay.relay(outgoing())
    [login], [request] = smtp.logins, managed_identity.requests
    assert (login.mechanism, login.user, login.secret) == ("XOAUTH2", "shop@example.com", managed_identity.token)
    assert "resource=https://outlook.office365.com" in unquote(request.path)


def test_auth_entra_with_no_identity_fails_no_mail_and_names_the_settings(smtp, connect):
    smtp.users = {}
    with pytest.raises(RelayUnavailableError, match="set AZURE_TENANT_ID"):
        connect("shop@example.com", auth="entra").relay(outgoing())


STAGE_TIMEOUTS = {"connect": "greeting", "ehlo": "command", "rcpt": "command", "data": "data_start", "dot": "data_end"}


@pytest.mark.parametrize("stage", STAGE_TIMEOUTS)
def test_each_stage_has_a_time_out_of_its_own(smtp, connect, stage):
    smtp.on(stage, delay(2))
    relay = connect(_timeouts=Timeouts(**{STAGE_TIMEOUTS[stage]: 0.2}))
    with pytest.raises(CloudMailError, match="did not answer"):
        relay.relay(outgoing())


def test_the_default_time_outs_are_those_of_rfc_5321_and_a_given_one_holds_at_every_stage(connect):
    assert astuple(connect()._account.timeouts) == (15, 5 * 60, 5 * 60, 2 * 60, 3 * 60, 10 * 60, 60)
    assert connect(timeout=300)._account.timeouts == Timeouts(*[300] * 6, idle=60)


def test_a_failing_token_callback_fails_no_mail_and_is_not_quoted(smtp, connect):
    def token():
        raise KeyError(PASSWORD)

    smtp.users = {}
    with pytest.raises(RelayUnavailableError, match=r"token callback raised KeyError$"):
        connect("ann", token=token).relay(outgoing())


def test_credentials_that_the_server_cannot_take_are_not_silently_skipped(smtp, connect):
    with pytest.raises(RelayUnavailableError, match="offers no login"):
        connect("ann", PASSWORD).relay(outgoing())
    assert not smtp.mails


@pytest.mark.parametrize("mechanism", ["PLAIN", "LOGIN", "XOAUTH2"])
def test_a_secret_that_the_server_echoes_is_scrubbed(smtp, connect, mechanism):
    def last_credentials():
        return next(line for _, line in reversed(smtp.commands) if line.startswith("AUTH")).split()[-1]

    encoded = b64encode(PASSWORD.encode()).decode()
    smtp.users, smtp.mechanisms = {"ann": PASSWORD}, [mechanism]
    smtp.on("auth", lambda _: f"535 No: {PASSWORD} {encoded if mechanism == 'LOGIN' else last_credentials()}")
    relay = connect("ann", token=lambda: PASSWORD) if mechanism == "XOAUTH2" else connect("ann", PASSWORD)
    with pytest.raises(RelayUnavailableError, match=r"535 No: \*\*\* \*\*\*$") as caught:
        relay.relay(outgoing())
    assert PASSWORD not in "".join(traceback.format_exception(caught.value)) + repr(relay) + repr(vars(relay))


def test_a_closed_port_makes_the_relay_unavailable_until_it_opens(smtp, relay):
    smtp.stop()
    with pytest.raises(RelayUnavailableError, match=rf"{smtp.port} cannot be reached.*check the host and port"):
        relay.relay(outgoing())
    smtp.start()
    relay.relay(outgoing())
    assert len(smtp.mails) == 1


@pytest.mark.parametrize("greeting", ["554 No service", "421 Busy", "HTTP/1.1 400 Bad Request"])
def test_a_bad_greeting_makes_the_relay_unavailable(smtp, relay, greeting):
    smtp.on("connect", greeting)
    with pytest.raises(RelayUnavailableError, match="turned the connection away"):
        relay.relay(outgoing())


def test_a_server_without_ehlo_is_greeted_with_helo(smtp, relay):
    smtp.on("ehlo", "502 What?", times=1)
    relay.relay(outgoing(to=[ANN, "bob@example.com"]))
    assert len(smtp.mails[0].recipients) == 2


def test_no_name_is_looked_up_for_the_greeting(smtp, relay, monkeypatch):
    monkeypatch.delattr(socket, "getfqdn")
    relay.relay(outgoing())
    assert smtp.mails


@pytest.mark.parametrize("stage", ["connect", "ehlo", "starttls", "auth", "mail", "rcpt"])
def test_a_new_line_that_drops_before_data_makes_the_relay_unavailable(smtp, connect, stage):
    smtp.tls, smtp.users = "starttls", {"ann": PASSWORD}
    smtp.on(stage, DROP, times=1)
    relay = connect("ann", PASSWORD, cafile=smtp.ca_file, connections=1)
    with pytest.raises(RelayUnavailableError, match="dropped the connection"):
        relay.relay(outgoing())
    relay.relay(outgoing())
    assert len(smtp.mails) == 1


@pytest.mark.parametrize(("stage", "copies"), [("data", 0), ("body", 0), ("dot", 1)])
def test_a_line_that_drops_from_data_on_is_transient_and_not_repeated(smtp, relay, stage, copies):
    relay.relay(outgoing())
    smtp.on(stage, DROP, times=1)
    too_large_for_one_write = Attachment("a.bin", bytes(20_000_000)) if stage == "body" else None
    with pytest.raises(TransientRelayError, match="dropped") as caught:
        relay.relay(outgoing(attachments=too_large_for_one_write))
    assert isinstance(caught.value, NoAnswerError) == bool(copies)
    assert len(smtp.mails) == 1 + copies


@pytest.mark.parametrize("stage", ["mail", "rcpt"])
@pytest.mark.parametrize("action", [DROP, "421 4.4.2 Idle too long"])
def test_a_kept_connection_that_fails_before_data_is_replaced_at_once(smtp, relay, stage, action):
    relay.relay(outgoing())
    smtp.on(stage, action, times=1)
    relay.relay(outgoing())
    assert [mail.connection for mail in smtp.mails] == [1, 2]


def test_a_connection_that_was_cut_while_idle_is_replaced_at_once(smtp, relay):
    relay.relay(outgoing())
    smtp.drop_connections()
    relay.relay(outgoing())
    assert [mail.connection for mail in smtp.mails] == [1, 2]


def test_a_long_idle_connection_is_not_trusted(smtp, connect):
    relay = connect(_timeouts=Timeouts(idle=0))
    relay.relay(outgoing())
    relay.relay(outgoing())
    assert [mail.connection for mail in smtp.mails] == [1, 2]


def test_a_late_reply_is_never_taken_for_the_next_mails(smtp, connect):
    relay = connect(timeout=0.5)
    with Gate(then="554 Too late") as gate:
        smtp.on("dot", gate, times=1)
        with pytest.raises(TransientRelayError, match=r"did not answer within 0\.5 s"):
            relay.relay(outgoing())
    relay.relay(outgoing())
    assert [mail.connection for mail in smtp.mails] == [2]


def test_a_silent_server_makes_the_relay_unavailable(smtp, connect):
    with Gate() as gate:
        smtp.on("connect", gate)
        with pytest.raises(RelayUnavailableError, match="did not answer"):
            connect(timeout=0.1).relay(outgoing())


@pytest.mark.parametrize("farewell", ["221 Bye", "500 What?", DROP])
def test_a_connection_carries_a_hundred_mails_whatever_its_farewell(smtp, relay, farewell):
    smtp.on("quit", farewell)
    for _ in range(101):
        relay.relay(outgoing())
    assert [mail.connection for mail in smtp.mails] == [1] * 100 + [2]


def test_threads_share_no_more_connections_than_allowed(smtp, connect):
    relay = connect(connections=2)
    recipients = [f"user{number}@example.com" for number in range(40)]
    with ThreadPoolExecutor(8) as threads, Gate() as gate:
        smtp.on("dot", gate)
        calls = [threads.submit(relay.relay, outgoing(to=to)) for to in recipients]
        gate.wait_for_arrival(2)
    assert not any(call.result().deferred for call in calls)
    assert sorted(mail.recipients[0] for mail in smtp.mails) == sorted(recipients)
    assert smtp.connections == relay.connections == 2


def test_close_lets_a_running_call_finish_and_then_ends_its_connection(smtp, relay):
    with ThreadPoolExecutor(1) as threads, Gate() as gate:
        smtp.on("dot", gate)
        call = threads.submit(relay.relay, outgoing())
        gate.wait_for_arrival()
        relay.close()
    assert call.result().provider_id == "Q1"
    wait_until(lambda: smtp.open_connections == 0)


def test_the_check_logs_in_and_offers_no_mail(smtp, connect):
    smtp.tls, smtp.users = "starttls", {"ann": PASSWORD}
    assert connect("ann", PASSWORD, cafile=smtp.ca_file)._check().endswith("trusted certificate, login accepted")
    with pytest.raises(RelayUnavailableError, match="check the username and password"):
        connect("ann", "wrong", cafile=smtp.ca_file)._check()
    assert not any(line.startswith("MAIL") for _, line in smtp.commands)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"host": "smtp://mail.example.com"}, "host"),
        ({"host": "mail..example.com"}, "host"),
        ({"host": None}, "host"),
        ({"port": "587"}, "port"),
        ({"tls": True}, "tls"),
        ({"username": "ann"}, "no password"),
        ({"password": "secret"}, "no username"),
        ({"username": "ann", "password": b"secret"}, "password must be text"),
        ({"username": "ann", "token": "secret"}, "token is a function"),
        ({"auth": "cram-md5"}, "plain, login or entra"),
        ({"auth": "login"}, "needs a username and a password"),
        ({"auth": "entra"}, "mailbox as its username"),
        ({"auth": "entra", "username": "ann", "password": "secret"}, "no other secret"),
        ({"connections": 0}, "connections"),
        ({"timeout": 0}, "timeout"),
        ({"cafile": __file__}, "no PEM certificate"),
    ],
)
def test_a_wrong_option_is_refused_by_name(options, complaint):
    with pytest.raises(ConfigurationError, match=complaint):
        SmtpRelay(**{"host": "localhost"} | options)
