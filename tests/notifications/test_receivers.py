"""A URL's requests, the settings, and the means for an app's own tests."""

import json
from base64 import b64encode
from dataclasses import fields

import pytest
from standardwebhooks import Webhook

from cloudmail import ConfigurationError, EmailDispatcher, Notification, testing
from tests.dispatch.rig import PATIENCE, mail
from tests.notifications.apps import SECRET, Hook
from tests.support.dispatchers import DispatcherProcess
from tests.support.script import DROP
from tests.support.waiting import wait_until
from tests.support.web import Response

OTHER_SECRET = "whsec_" + b64encode(b"another key, with as many bytes.").decode()
APPS = "python:tests.notifications.apps"


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setenv("CLOUDMAIL_NOTIFY_SECRET", f"{OTHER_SECRET} {SECRET}")
    with Hook() as server:
        yield server


def test_the_program_posts_a_signed_request_for_each(rig, hook):
    mail_id = rig.client.send(mail(tags={"name": "Žofie"}))
    with DispatcherProcess(
        store=rig.url, queue=rig.queue, relay="file:sent", notify=f"{hook.url}/hooks/mail", notify_on="failed,sent"
    ):
        wait_until(lambda: hook.taken, PATIENCE)
    [request], [payload] = hook.requests, hook.taken
    data = payload["data"]
    assert (request.method, request.path, request.headers["webhook-id"]) == ("POST", "/hooks/mail", data["id"])
    assert (payload["type"], payload["timestamp"], list(data)) == (
        "mail.sent",
        data["at"],
        [each.name for each in fields(Notification)],
    )
    assert (data["mail_id"], data["tags"], data["recipient"]) == (mail_id, {"name": "Žofie"}, None)
    assert Webhook(OTHER_SECRET).verify(request.body, dict(request.headers)) == payload


@pytest.mark.parametrize(
    "answer", [Response(500, b"secret-reply"), Response(307, b"secret-reply", {"Location": "/elsewhere"}), DROP]
)
def test_only_a_2xx_counts_and_the_log_holds_no_secret(rig, relay, hook, answer, caplog):
    hook.on(answer, times=1)
    rig.send()
    url = hook.url.replace("//", "//app:secret-password@") + "/secret-path"
    rig.start(relay, notify=url, retry_delay=0.1)
    wait_until(lambda: hook.taken, PATIENCE)
    assert {(each.path, each.body) for each in hook.requests} == {("/secret-path", hook.requests[0].body)}
    assert hook.requests[1].headers["Authorization"] == f"Basic {b64encode(b'app:secret-password').decode()}"
    ours = " ".join(record.getMessage() for record in caplog.records if record.name == "cloudmail")
    assert ("has not taken" in ours, "secret-" in ours, SECRET in ours) == (True, False, False)


def test_a_request_goes_through_the_environments_proxy(rig, relay, hook, monkeypatch):
    monkeypatch.setenv("http_proxy", hook.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    rig.send()
    rig.start(relay, notify="http://app.invalid/hooks", notify_allow_http=True)
    wait_until(lambda: hook.taken, PATIENCE)
    assert hook.requests[0].path == "http://app.invalid/hooks"


BAD = {
    "must be https": {"notify": "http://app:hunter2@app.example.com/hooks"},
    "not a valid URL": {"notify": "https://app:hunter2@app.example.com:port/"},
    "percent-encode": {"notify": "https://app:12/hunter2@app.example.com/"},
    "must be a function": {"notify": "app:hunter2@app.example.com"},
    "cannot be loaded": {"notify": f"{APPS}:missing"},
    "python:package.module:name": {"notify": "python:nothing"},
    "async": {"notify": f"{APPS}:of_a_coroutine"},
    "one argument": {"notify": lambda: None},
    "one or more of sent": {"notify": print, "notify_on": "failed,bounce"},
    "one or more of": {"notify": print, "notify_on": []},
    "needs notify": {"notify_on": "failed"},
}


@pytest.mark.parametrize("complaint", BAD)
def test_a_bad_setting_stops_the_worker_at_its_start(sqlite_url, monkeypatch, complaint):
    monkeypatch.setenv("CLOUDMAIL_NOTIFY_SECRET", SECRET)
    with pytest.raises(ConfigurationError, match=complaint) as refusal:
        EmailDispatcher(sqlite_url, "file:sent", **BAD[complaint])
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "secret", ["", "whsec_", "whsec_aHVudGVyMg==", SECRET.removeprefix("whsec_"), f"{SECRET} whsec_é"]
)
def test_a_url_needs_a_whole_secret(sqlite_url, monkeypatch, secret):
    monkeypatch.setenv("CLOUDMAIL_NOTIFY_SECRET", secret)
    with pytest.raises(ConfigurationError, match="needs CLOUDMAIL_NOTIFY_SECRET"):
        EmailDispatcher(sqlite_url, "file:sent", notify="http://app.internal/hooks", notify_allow_http=True)


def test_a_worker_without_the_table_cannot_notify(azure_url):
    with pytest.raises(ConfigurationError, match="no-table"):
        EmailDispatcher(azure_url, "file:sent", table=False, notify=print)


def test_doctor_checks_the_settings(rig, on_sqlite, cli, monkeypatch):
    rig.client.setup()
    monkeypatch.setenv("CLOUDMAIL_NOTIFY", f"{APPS}:of_any_mail")
    assert "ok    CLOUDMAIL_NOTIFY: of_any_mail of every kind" in cli("doctor").stdout
    monkeypatch.setenv("CLOUDMAIL_NOTIFY", "https://app.example.com/hooks")
    assert "FAIL  CLOUDMAIL_NOTIFY: a URL for notify needs CLOUDMAIL_NOTIFY_SECRET" in cli("doctor", code=1).stdout


def test_an_app_can_make_a_signed_request_for_its_own_tests():
    bounce = testing.notification("bounced", recipient="ann@example.com", is_hard_bounce=True)
    request = testing.signed_request(bounce, SECRET)
    assert Webhook(SECRET).verify(request.body, request.headers) == json.loads(request.body)
    assert json.loads(request.body)["data"]["recipient"] == "ann@example.com"
    assert testing.notification("sent").id != testing.notification("sent").id
