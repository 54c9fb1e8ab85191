"""The other tests prove nothing unless these servers record and misbehave as they say."""

import smtplib
import ssl
import sys

import psycopg
import pytest
import requests
from azure.core.exceptions import AzureError, HttpResponseError
from azure.identity import ManagedIdentityCredential
from azure.storage.queue import QueueClient

from tests.support.azurite import API_VERSION
from tests.support.isolation import BeyondLoopbackError
from tests.support.proxy import BUSY, DARK, FORBIDDEN, LOSE_REPLY, TcpProxy
from tests.support.script import DROP
from tests.support.smtp import SmtpServer

ANN, BOB = "ann@example.com", "bob@example.com"
MAIL = b"Subject: Hello\r\n\r\nHello\r\n"


def connect(server):
    return smtplib.SMTP(server.host, server.port, local_hostname="localhost", timeout=10)


@pytest.mark.parametrize(
    "raw", [MAIL, b".\r\n..\r\n.a\r\n", b"x" * 5_000_000 + b"\r\n"], ids=["plain", "dots", "long line"]
)
def test_smtp_records_the_bytes_sent(smtp, raw):
    with connect(smtp) as client:
        client.sendmail(ANN, [BOB], raw)
        client.sendmail(BOB, [ANN], raw)
    assert [(mail.sender, mail.recipients, mail.raw, mail.connection) for mail in smtp.mails] == [
        (ANN, [BOB], raw, 1),
        (BOB, [ANN], raw, 1),
    ]


@pytest.mark.parametrize("mechanism", ["PLAIN", "LOGIN"])
def test_smtp_takes_a_login_over_starttls(mechanism):
    with SmtpServer(tls="starttls", users={"ann": "secret"}, mechanisms=[mechanism]) as smtp, connect(smtp) as client:
        client.starttls(context=ssl.create_default_context(cafile=smtp.ca_file))
        with pytest.raises(smtplib.SMTPAuthenticationError):
            client.login("ann", "wrong")
        client.login("ann", "secret")
        client.sendmail(ANN, [BOB], MAIL)
    assert [(mail.login, mail.tls) for mail in smtp.mails] == [("ann", True)]


@pytest.mark.parametrize("certificate", ["untrusted", "expired", "wrong-host"])
def test_smtp_can_show_a_bad_certificate(certificate):
    with SmtpServer(tls="implicit", certificate=certificate) as smtp, pytest.raises(ssl.SSLCertVerificationError):
        smtplib.SMTP_SSL(smtp.host, smtp.port, "localhost", context=ssl.create_default_context(cafile=smtp.ca_file))


@pytest.mark.parametrize(("stage", "kept"), [("mail", 0), ("rcpt", 0), ("data", 0), ("body", 0), ("dot", 1)])
def test_smtp_keeps_a_mail_only_when_the_line_drops_after_the_dot(smtp, stage, kept):
    smtp.on(stage, DROP)
    with pytest.raises(smtplib.SMTPServerDisconnected):
        connect(smtp).sendmail(ANN, [BOB], MAIL)
    assert len(smtp.mails) == kept


def test_smtp_restarts_on_its_port(smtp):
    smtp.stop()
    with pytest.raises(ConnectionRefusedError):
        connect(smtp)
    smtp.start()
    connect(smtp).quit()


def test_resend_delivers_once_for_each_key(resend_server):
    def post(subject):
        headers = {"Authorization": "Bearer key", "Idempotency-Key": "one"}
        payload = {"from": ANN, "to": [BOB], "subject": subject}
        return session.post(f"{resend_server.url}/emails", json=payload, headers=headers)

    resend_server.after_delivery(DROP, times=1)
    with requests.Session() as session:
        with pytest.raises(requests.ConnectionError):
            post("Hello")
        assert [post("Hello").json()["id"]] == list(resend_server.delivered)
        assert post("Changed").json()["name"] == "invalid_idempotent_request"
    assert [request.connection for request in resend_server.requests] == [1, 2, 2]


def test_signed_requests_pass_the_proxy(azurite, azure_proxy, queue):
    account = azure_proxy.account
    account.queues().create_queue(queue).send_message("hello")
    blob = account.blobs().create_container(queue).upload_blob("a", b"bytes")
    ledger = account.tables().create_table_if_not_exists("cloudmail")
    ledger.submit_transaction([("create", {"PartitionKey": queue, "RowKey": "a"})])

    assert (blob.get_blob_properties().size, blob.download_blob().readall()) == (5, b"bytes")
    assert azure_proxy.count(service="queue", method="POST", path=f"/{queue}/messages") == 1
    assert (azurite.depth(queue), azurite.blob_names(queue)) == (1, ["a"])
    azurite.forget(queue)
    assert (azurite.depth(queue), azurite.blob_names(queue)) == (0, [])
    assert not list(ledger.query_entities(f"PartitionKey eq '{queue}'"))


@pytest.mark.parametrize(("fault", "stored"), [(LOSE_REPLY, 1), (BUSY, 0), (FORBIDDEN, 0), (DARK, 0)])
def test_only_a_lost_reply_reaches_the_store(azurite, azure_proxy, queue, fault, stored):
    client = azure_proxy.account.queues().create_queue(queue)
    with azure_proxy.inject(fault), pytest.raises(AzureError):
        client.send_message("hello", retry_total=0, read_timeout=0.2 if fault == DARK else 10)
    assert azurite.depth(queue) == stored
    client.send_message("healed")


def test_the_proxy_refuses_in_the_dialect_of_tables(azure_proxy):
    with azure_proxy.inject(FORBIDDEN), pytest.raises(HttpResponseError) as refusal:
        azure_proxy.account.tables().create_table("cloudmail")
    assert refusal.value.error_code == "AuthorizationPermissionMismatch"


def test_azurite_accepts_the_managed_identity(oauth_azurite, managed_identity, queue):
    url = oauth_azurite.endpoints["queue"]
    QueueClient(url, queue, credential=ManagedIdentityCredential(), api_version=API_VERSION).create_queue()
    assert managed_identity.requests


def test_postgres_keeps_its_data_across_a_restart(private_postgres):
    with psycopg.connect(private_postgres.url()) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 1")
    private_postgres.restart()
    with psycopg.connect(private_postgres.url()) as connection:
        assert connection.execute("SELECT * FROM kept").fetchall() == [(1,)]


def test_the_tcp_proxy_goes_dark_and_heals(postgres_url):
    with TcpProxy(postgres_url) as proxy:
        proxy.go_dark()
        with pytest.raises(psycopg.errors.ConnectionTimeout):
            psycopg.connect(proxy.url, connect_timeout=2)
        proxy.heal()
        psycopg.connect(proxy.url).close()


def test_mailpit_parses_what_it_receives(mailpit):
    with connect(mailpit) as client:
        client.sendmail(ANN, [BOB], MAIL)
    assert [message["Subject"] for message in mailpit.wait_for(1)] == ["Hello"]


def test_the_guard_refuses_other_hosts():
    # The event alone is raised, so nothing leaves the machine even if the guard is broken.
    with pytest.raises(BeyondLoopbackError):
        sys.audit("socket.getaddrinfo", "mail.example", 25, 0, 0, 0)
