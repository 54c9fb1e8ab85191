"""Who gets in: alone, and mounted behind each framework's login."""

import re
import runpy
import subprocess
from contextlib import contextmanager

import flask
import httpx
import pytest
from fastapi import Request
from fastapi.testclient import TestClient
from werkzeug import Response

from cloudmail import ConfigurationError
from cloudmail.web import console_app
from cloudmail.web.console.actions import ACTIONS
from tests.cli.programs import BIN
from tests.console.visitor import PAGES, Visitor, failed
from tests.dispatch.rig import logged
from tests.support.programs import ROOT

PAUSE = ("/actions/pause", {"nonce": "n"})


@contextmanager
def console(rig, *flags):
    rig.client.setup()
    command = [BIN / "cloudmail", "console", "--port", "0", "--store", rig.url, "--queue", rig.queue, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            link = httpx.URL(re.search(r"http\S+", process.stdout.readline())[0])
            with httpx.Client(base_url=link.copy_with(query=None)) as client:
                yield link, Visitor(client), process
        finally:
            process.terminate()
        assert process.wait(30) == 0


@pytest.mark.parametrize("answer", [False, None, "yes", Response(status=302)])
def test_only_true_lets_a_request_in(rig, sqlite_admin, answer):
    web = Visitor.of(rig, authorize=lambda _: answer)
    assert {web.get(path).status for path in [*PAGES, "/static/console.js", "/nothing"]} == {403}
    assert (web.post(*PAUSE).status, sqlite_admin.stats().pauses) == (403, {})


def test_it_cannot_be_made_without_a_check(sqlite_url):
    with pytest.raises(TypeError, match="authorize"):
        console_app(sqlite_url)
    with pytest.raises(ConfigurationError, match="authorize"):
        console_app(sqlite_url, authorize=True)


def test_read_only_is_enforced_on_the_server(rig):
    (mail_id,), web = failed(rig, "no"), Visitor.of(rig, read_only=True)
    fields = {"nonce": "n", "id": mail_id, "address": "a@example.com"}
    assert {web.post(f"/actions/{name}", fields).status for name in ACTIONS} == {403}
    assert [path for path in [*PAGES, f"/mail/{mail_id}"] if "/actions/" in web.get(path).response.text] == []
    assert rig.state(mail_id) == "failed"


@pytest.mark.parametrize(
    ("headers", "is_done"),
    [
        ({"Sec-Fetch-Site": "cross-site"}, False),
        ({"Sec-Fetch-Site": "same-site"}, False),
        ({"Origin": "http://localhost:3000"}, False),
        ({"Origin": "null"}, False),
        ({"Origin": "https://localhost.evil.example", "Sec-Fetch-Site": "same-origin"}, False),
        ({"Origin": "https://localhost", "Sec-Fetch-Site": "same-origin"}, True),
        ({"Origin": "https://app.example", "X-Forwarded-Host": "app.example"}, True),
    ],
)
def test_a_change_from_another_site_is_refused(sqlite_web, sqlite_admin, headers, is_done):
    sqlite_admin.setup()
    assert (sqlite_web.post(*PAUSE, **headers).status == 200, bool(sqlite_admin.stats().pauses)) == (is_done, is_done)


def test_a_get_changes_nothing_and_every_answer_has_the_policy(sqlite_web, rig, sqlite_admin):
    mail_id = rig.send()
    asked = [f"/actions/{name}?nonce=n&id={mail_id}&address=ann@example.com" for name in ACTIONS]
    for path in [*PAGES, *asked, "/nothing", "/static/console.css", "/static/..%2Fapp.py"]:
        response = sqlite_web.get(path).response
        policy = response.headers["Content-Security-Policy"]
        assert (response.status_code < 500, response.headers["X-Frame-Options"], "import " in response.text) == (
            True,
            "DENY",
            False,
        )
        assert ("default-src 'none'" in policy, "frame-ancestors 'none'" in policy, "unsafe" in policy) == (
            True,
            True,
            False,
        )
    assert (rig.state(mail_id), sqlite_admin.stats().pauses, list(sqlite_admin.suppressions())) == ("pending", {}, [])


def test_alone_it_opens_only_to_its_link_and_only_as_localhost(rig):
    with console(rig, "--read-only", "--show-bodies") as (link, web, _):
        assert (web.get("/").status, web.get("/?token=wrong").status) == (403, 403)
        assert web.client.get(link, headers={"Host": "rebound.example"}).status_code == 403
        assert (web.get(link).response.url.query, web.get(f"/mail/{rig.send()}").text("pre")) == (b"", "Hi")
        assert web.client.get("/", headers={"Host": "127.0.0.1.rebound.example"}).status_code == 403
        assert web.post(*PAUSE).status == 403


def test_alone_with_a_password_it_takes_any_user_and_logs_the_name(rig, monkeypatch):
    monkeypatch.setenv("CLOUDMAIL_CONSOLE_PASSWORD", "žluť: 1")
    with console(rig) as (link, web, process):
        assert (link.query, web.get("/").status, web.client.get("/", auth=("kim", "no")).status_code) == (b"", 401, 401)
        web.client.auth = ("kim", "žluť: 1")
        assert web.client.get("/", headers={"Host": "console.example"}).status_code == 200
        assert "is paused" in web.post(*PAUSE).notice
        assert "wrong password" in process.stderr.readline()
        assert "kim at 127.0.0.1 asked for pause" in process.stderr.readline()


def test_alone_it_needs_a_password_beyond_loopback_and_an_existing_store(cli, on_sqlite):
    assert "CLOUDMAIL_CONSOLE_PASSWORD" in cli("console", "--host", "0.0.0.0", code=2).stderr
    assert "no such store" in cli("console", code=2).stderr


def in_fastapi(app):
    @app.get("/login")
    def login(request: Request, is_staff: int):
        request.session.update(user="kim", is_staff=bool(is_staff))

    return Visitor(TestClient(app))


def in_flask(app):
    @app.get("/login")
    def login():
        flask.session.update(user="kim", is_staff=flask.request.args["is_staff"] == "1")
        return ""

    return Visitor.at(app)


@pytest.mark.parametrize("framework", [in_fastapi, in_flask])
def test_the_examples_mount_it_behind_a_staff_login(framework, rig, on_sqlite, monkeypatch, caplog):
    monkeypatch.setenv("SESSION_SECRET", "for the test")
    monkeypatch.setenv("CLOUDMAIL_QUEUE", rig.queue)
    mail_id = rig.send()
    web = framework(runpy.run_path(str(ROOT / f"examples/mounting/console_{framework.__name__}.py"))["app"])
    assert web.get("/console/").status == 403
    web.get("/login", is_staff=0)
    assert web.get("/console/").status == 403
    web.get("/login", is_staff=1)
    assert web.get(web.get("/console").html.css_first("script").attrs["src"]).status == 200
    assert "is cancelled" in web.get("/console/mail").click("Hello").click("Cancel").submit("Cancel").notice
    assert (rig.state(mail_id), logged(caplog)[-1].startswith("console: kim at")) == ("cancelled", True)
