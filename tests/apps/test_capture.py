import asyncio
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest

from cloudmail import EmailClient, InvalidMessageError, MailMessage
from cloudmail.testing import capture

RESET = MailMessage(
    sender="app@example.com", to="pat@example.com", template="password_reset", context={"url": "https://example.com/r"}
)


def test_the_fixture_collects_rendered_mail_and_stores_none(cloudmail_outbox):
    client = EmailClient("sqlite:///never.db")
    client.setup()
    client.send(RESET, render="dispatch")
    client.send_many([RESET, RESET])
    asyncio.run(client.send_async(RESET))
    assert len(cloudmail_outbox) == 4
    assert all("https://example.com/r" in mail.text and mail.subject for mail in cloudmail_outbox)
    assert list(Path().iterdir()) == []


def test_a_mail_that_send_would_refuse_is_refused(cloudmail_outbox):
    with pytest.raises(InvalidMessageError, match="time zone"):
        EmailClient().send(RESET, send_at=datetime.fromisoformat("2099-01-01"))
    assert cloudmail_outbox == []


def test_no_store_need_be_set_even_in_a_cluster(cloudmail_outbox, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    EmailClient().send(RESET)
    assert len(cloudmail_outbox) == 1


def test_capture_ends_with_its_block(sqlite_url):
    client = EmailClient(sqlite_url)
    with capture() as outer:
        with capture() as inner:
            client.send(RESET)
        client.send(RESET)
    assert client.status(client.send(RESET)).state == "pending"
    assert (len(outer), len(inner)) == (1, 1)


def test_another_projects_tests_import_cloudmail_only_for_the_fixture():
    Path("test_theirs.py").write_text(
        "import sys\n"
        "def test_before(): assert 'cloudmail' not in sys.modules\n"
        "def test_with(cloudmail_outbox): assert cloudmail_outbox == []\n"
    )
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "2 passed" in done.stdout


def test_a_captured_mail_shows_how_it_was_queued(cloudmail_outbox):
    client, noon = EmailClient(), datetime.fromisoformat("2099-01-01T12:00:00.000001+01:00")
    plain = MailMessage(sender="app@example.com", to="pat@example.com", subject="Hi")
    finished = MailMessage.from_mime(b"From: a@example.com\nTo: b@example.com\n\nHi", tags={"kind": "raw"})
    ids = [client.send(RESET, priority="high", expires_at=noon, idempotency_key="k", render="dispatch")]
    ids += client.send_many([plain, finished], send_at=noon)
    client.send_campaign("may", [RESET, RESET])
    names = ("priority", "send_at", "expires_at", "idempotency_key", "campaign", "template_name")
    assert [tuple(getattr(mail, name) for name in names) for mail in cloudmail_outbox] == [
        ("high", None, noon, "k", None, "password_reset"),
        *[("normal", noon, None, None, None, None)] * 2,
        ("low", None, None, None, "may", "password_reset"),
    ]
    assert ([mail.id for mail in cloudmail_outbox[:3]], cloudmail_outbox[1:3]) == (ids, [plain, finished])
    assert (cloudmail_outbox[2].tags, hasattr(plain, "id")) == ({"kind": "raw"}, False)
