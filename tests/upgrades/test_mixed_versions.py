"""Apps and workers upgrade at different times, so every release must work beside this one, on every store."""

import json
import subprocess
from collections import Counter
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from cloudmail import ConfigurationError, EmailClient, MailMessage
from tests.campaigns.lists import NAME, news
from tests.cli.programs import BIN, cloudmail, dispatch, report, run
from tests.dispatch.rig import ANN, BOB, large_mail, mail
from tests.support.script import delay
from tests.support.waiting import wait_until

APP = Path(__file__).with_name("app.py")


@pytest.fixture(autouse=True)
def _settings(monkeypatch, store_url, queue, smtp):
    settings = {"STORE": store_url, "QUEUE": queue, "RELAY": smtp.url, "RETRY_DELAY": "0"}
    for name, value in settings.items():
        monkeypatch.setenv(f"CLOUDMAIL_{name}", value)


@pytest.fixture
def send(store_url, queue, smtp):
    smtp.on("rcpt", "451 4.7.1 Try again later", when=lambda step: step.argument.startswith("deferred"), times=2)
    smtp.on("rcpt", "550 5.1.1 No such user", when=lambda step: step.argument.startswith("unknown"), times=1)
    return lambda bin, count=3: json.loads(run("python", APP, store_url, queue, count, bin=bin).stdout)


def assert_each_arrived_once(ids, smtp, reader):
    cancelled = ids.pop("cancelled")
    expected = {mail_id: "sent" for group in ids.values() for mail_id in group} | dict.fromkeys(cancelled, "cancelled")
    assert {record["id"]: record["state"] for record in report("list", bin=reader)} == expected
    assert [record["id"] for record in report("list", "--to", "plain0@example.com")] == ids["plain"][:1]
    copies = Counter(mail.recipients[0] for mail in smtp.mails)
    assert (len(copies), set(copies.values())) == (len(expected) - 1, {1})


@contextmanager
def worker(bin):
    with subprocess.Popen([bin / "cloudmail-dispatch", "--threads=2"], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "dispatching queue" in process.stderr.readline()
            yield process
        finally:
            process.terminate()
            process.log = process.stderr.read()
    assert (process.returncode, "unexpected" in process.log) == (0, False)


@pytest.mark.parametrize("set_up_by", ["released", "this"])
@pytest.mark.parametrize("old", ["app", "worker"])
def test_an_app_and_a_worker_of_different_releases(released, send, smtp, old, set_up_by):
    app, dispatcher = (released, BIN) if old == "app" else (BIN, released)
    cloudmail("setup", bin=released if set_up_by == "released" else BIN)
    ids = send(app)
    assert "1 failed" in dispatch("--drain", bin=dispatcher).stdout
    assert report("retry", "--all", bin=app)["retried"] == ids["unknown"]
    dispatch("--drain", bin=dispatcher)
    assert_each_arrived_once(ids, smtp, reader=app)


def test_both_workers_at_once_through_the_migration(released, send, smtp):
    cloudmail("setup", bin=released)
    smtp.on("dot", delay(0.1))
    with worker(released) as old, worker(BIN) as new:
        ids = send(released, count=100)
        cloudmail("setup")
        wait_until(lambda: report("retry", "--all")["retried"], 60)
        wait_until(lambda: not any(report("stats")["waiting"].values()), 60)
    assert ("sent " in old.log, "sent " in new.log) == (True, True)
    assert_each_arrived_once(ids, smtp, reader=released)


def test_mail_that_a_suspect_relay_refused_passes_between_the_releases(released, send, smtp):
    ids = send(BIN, count=10)
    with smtp.on("mail", "451 4.3.0 Account on hold"):
        assert "suspect" in dispatch("--drain", "--retry-delay=1", code=1).stderr
    wait_until(lambda: dispatch("--drain", bin=released) and report("retry", "--all", bin=released)["retried"], 60)
    wait_until(lambda: dispatch("--drain") and len(smtp.mails) == sum(map(len, ids.values())) - 1, 60)
    assert_each_arrived_once(ids, smtp, reader=released)


def test_mail_of_a_released_app_is_paused_cancelled_kept_and_erased(released, send, smtp):
    cloudmail("setup", bin=released)
    ids = send(released)
    cloudmail("setup")
    cloudmail("pause")
    dispatch("--drain")
    assert smtp.mails == []
    cloudmail("cancel", "--to", "unknown@example.com", "--yes")
    cloudmail("resume")
    dispatch("--drain", "--keep-bodies=1h")
    ids["cancelled"] += ids.pop("unknown")
    (kept, *_), recipient = ids["plain"], "plain0@example.com"
    assert recipient in cloudmail("show", kept).stdout
    cloudmail("erase", recipient, "--yes")
    records = {record["id"]: record for record in report("list", bin=released)}
    assert records[kept]["recipients"] == {"erased-1": "sent"}
    assert {each for each, record in records.items() if record["state"] != "sent"} == set(ids["cancelled"])


def test_a_released_worker_leaves_a_mail_with_links_for_a_new_one(released, store_url, queue, smtp, monkeypatch):
    monkeypatch.setenv("CLOUDMAIL_PUBLIC_URL", "https://example.com")
    monkeypatch.setenv("CLOUDMAIL_SECRET", "0" * 32)
    noon = datetime(2030, 1, 1, 12, tzinfo=ZoneInfo("Europe/Prague"))
    context = {"url": "https://example.com", "at": noon}
    with EmailClient(store_url, queue=queue, link_over="10KB") as client:
        client.send(large_mail())
        client.send(MailMessage(sender=ANN, to=BOB, template="password_reset", context=context), render="dispatch")
    dispatch("--drain", "--visibility-timeout=1", bin=released)
    assert [list(each.recipients) for each in smtp.mails] == [[BOB]]
    wait_until(lambda: dispatch("--drain") and len(smtp.mails) == 2, 60)


def test_a_released_worker_passes_over_a_campaign_and_a_released_app_reads_and_cancels_it(
    released, store_url, queue, smtp
):
    cloudmail("setup", bin=released)
    with EmailClient(store_url, queue=queue) as client:
        if store_url.startswith(("sqlite", "postgres")):
            with pytest.raises(ConfigurationError, match="cloudmail setup"):
                client.send_campaign(NAME, news(5))
        cloudmail("setup")
        client.send_campaign(NAME, news(5))
        client.send(mail(), priority="low")
    for _ in range(4):
        dispatch("--drain", "--visibility-timeout=1", bin=released)
    assert [list(each.recipients) for each in smtp.mails] == [[ANN]]
    cancelled, *_ = report("list", "--state", "pending", bin=released)
    cloudmail("cancel", cancelled["id"], bin=released)
    wait_until(lambda: dispatch("--drain") and len(smtp.mails) == 5, 60)
    assert {key: count for key, count in report("campaigns", NAME)["counts"].items() if count} == {
        "sent": 4,
        "cancelled": 1,
    }
    assert {each["attempts"] for each in report("list", "--state", "sent", bin=released)} == {1}
