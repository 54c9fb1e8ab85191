import json

import pytest

from cloudmail import EmailClient, EmailDispatcher, MailMessage
from tests.support.loopback import free_port
from tests.support.proxy import FORBIDDEN
from tests.support.smtp import SmtpServer


@pytest.mark.usefixtures("on_store")
def test_a_healthy_set_up_passes_and_waiting_mail_is_left_alone(cli, smtp):
    with EmailClient() as client:
        mail_id = client.send(MailMessage(sender="a@example.com", to="b@example.com", subject="Hi"))
        findings = json.loads(cli("doctor", "--relay", smtp.url, "--json").stdout)
        assert [finding for finding in findings if not finding["ok"]] == []
        assert smtp.mails == []
        assert sum(json.loads(cli("stats", "--json").stdout)["waiting"].values()) == 1
        assert client.cancel(mail_id)  # It would be in doubt if the doctor had received it.
    EmailDispatcher(relay=smtp.url).drain()
    assert [record["id"] for record in json.loads(cli("list", "--json").stdout)] == [mail_id]


@pytest.mark.usefixtures("on_sqlite")
def test_each_broken_relay_is_named_with_its_fix(cli):
    with SmtpServer(users={"app": "right"}) as picky, SmtpServer(tls="starttls", certificate="untrusted") as stranger:
        wrong_password = picky.url.replace("//", "//app:hunter2@")
        relays = (wrong_password, stranger.url, f"smtp://127.0.0.1:{free_port()}", "carrier://pigeon")
        shown = cli("doctor", *(f"--relay={url}" for url in relays), code=1).stdout
    url, login, tls, connection = [line for line in shown.splitlines() if line.startswith("FAIL")]
    assert "password" in login
    assert "cafile" in tls
    assert "refused" in connection
    assert "resend://" in url
    assert "hunter2" not in shown


def test_a_missing_role_is_named_and_the_other_checks_go_on(cli, azure_proxy, queue):
    azure_proxy.inject(FORBIDDEN, when=lambda call: call.service == "queue" and call.method == "POST")
    shown = cli("doctor", "--store", azure_proxy.connection_string, "--queue", queue, code=1).stdout.splitlines()
    assert any(line.startswith("FAIL") and "Message Sender" in line for line in shown)
    assert any(line.startswith("ok") and "table" in line for line in shown)


def test_a_store_that_is_down_is_one_failure(cli):
    shown = cli("doctor", "--store", f"postgresql://app:hunter2@127.0.0.1:{free_port()}/app", code=1).stdout
    assert [line[:4] for line in shown.splitlines()] == ["FAIL", "skip", "skip"]
    assert "hunter2" not in shown
