"""A password goes to one host. The two servers are on loopback, under two names."""

import traceback

import pytest

from cloudmail import ConfigurationError, EmailDispatcher, ResendRelay
from tests.cli.conftest import cli
from tests.cli.programs import dispatch
from tests.dispatch.conftest import _every_line, rig
from tests.support.smtp import SmtpServer

__all__ = ["_every_line", "cli", "rig"]

SECRET = "hunter2 p/ä%41@?#${X}"


@pytest.fixture
def spare():
    with SmtpServer() as server:
        yield server


@pytest.fixture
def shared_login(monkeypatch):
    monkeypatch.setenv("CLOUDMAIL_SMTP_USERNAME", "shop")
    monkeypatch.setenv("CLOUDMAIL_SMTP_PASSWORD", SECRET)


def urls(smtp, spare, first="", second=""):
    return [f"smtp://{first}127.0.0.1:{smtp.port}", f"smtp://{second}localhost:{spare.port}"]


def logins(server):
    return {(login.user, login.secret) for login in server.logins}


@pytest.mark.parametrize("source", ["python", "environment", "flags", "doctor"])
def test_each_host_gets_only_the_variables_that_its_url_names(rig, cli, smtp, spare, monkeypatch, source):
    for name, value in {"USER_1": "ann@example.com", "PASS_1": f"{SECRET}\n", "pass_2": "other"}.items():
        monkeypatch.setenv(name, value)
    smtp.users, spare.users = {"ann@example.com": SECRET}, {"bob": "a/other!"}
    smtp.on("mail", "421 4.3.2 Closing down")
    both = urls(smtp, spare, "${USER_1}:${PASS_1}@", "bob:a%2F${pass_2}!@")
    flags = ["--store", rig.url, "--queue", rig.queue, *(f"--relay={url}" for url in both)]
    rig.send()
    if source == "doctor":
        cli("doctor", *flags)
    elif source == "flags":
        dispatch("--drain", *flags)
    else:
        monkeypatch.setenv("CLOUDMAIL_RELAY", " ".join(both))
        rig.drain(both if source == "python" else None)
    assert (logins(smtp), logins(spare)) == (set(smtp.users.items()), set(spare.users.items()))
    assert len(spare.mails) == (source != "doctor")


@pytest.mark.usefixtures("shared_login")
@pytest.mark.parametrize("login", ["${ABSENT}:x", "ann:${ABSENT}", "ann:x${ABSENT}", "ann:${EMPTY}"])
def test_a_variable_that_is_unset_is_an_error_and_no_other_stands_in(sqlite_url, smtp, monkeypatch, login):
    monkeypatch.setenv("EMPTY", "")
    with pytest.raises(ConfigurationError, match=r"\$\{(ABSENT|EMPTY)\}, which is not set"):
        EmailDispatcher(sqlite_url, smtp.url.replace("//", f"//{login}@"))


def test_a_shells_default_value_is_refused_unquoted(sqlite_url):
    url = "smtp://ann:${PASS:-hunter2}@localhost"
    with pytest.raises(ConfigurationError, match="letters, digits and _") as caught:
        EmailDispatcher(sqlite_url, url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(("written", "meant"), [("%24{HOME}", "${HOME}"), ("a$HOME${b", "a$HOME${b")])
def test_a_password_may_still_hold_a_dollar_sign(rig, smtp, written, meant):
    smtp.users = {"ann": meant}
    rig.send()
    assert rig.drain(smtp.url.replace("//", f"//ann:{written}@")).sent == 1


@pytest.mark.usefixtures("shared_login")
@pytest.mark.parametrize(
    ("first", "second", "variable"),
    [
        ("", "", "USERNAME and CLOUDMAIL_SMTP_PASSWORD"),
        ("ann@", "bob@", "PASSWORD"),
        (":one@", ":two@", "USERNAME"),
        ("ann:${CLOUDMAIL_SMTP_PASSWORD}@", "bob@", "PASSWORD"),
    ],
)
def test_a_variable_that_would_go_to_two_hosts_stops_the_worker(sqlite_url, smtp, spare, first, second, variable):
    both = urls(smtp, spare, first, second)
    with pytest.raises(ConfigurationError, match=rf"^CLOUDMAIL_SMTP_{variable} would go to .*:\$\{{\w+\}}@") as caught:
        EmailDispatcher(sqlite_url, [both[0], "file:spare", both[1]], redirect_to="qa@example.com")
    assert "hunter2" not in str(caught.value)


@pytest.mark.usefixtures("shared_login")
def test_neither_program_offers_it_to_either_host(cli, sqlite_url, smtp, spare, monkeypatch):
    smtp.users = spare.users = {"shop": SECRET}
    monkeypatch.setenv("CLOUDMAIL_RELAY", " ".join([*urls(smtp, spare), "file:spare"]))
    monkeypatch.setenv("CLOUDMAIL_STORE", sqlite_url)
    checked = cli("doctor", code=1).stdout
    for shown in (dispatch("--drain", code=2).stderr, checked):
        assert ("127.0.0.1 and localhost" in shown, "${" in shown, "hunter2" in shown) == (True, True, False)
    assert (smtp.connections, spare.connections, "ok    relay file:" in checked) == (0, 0, True)


@pytest.mark.usefixtures("shared_login")
@pytest.mark.parametrize(
    "relays",
    [
        ["smtp://Mail.test:587", "smtps://mail.test.:465"],
        ["smtp://a.test", "smtp://bob:own@b.test"],
        ["smtp://ann@a.test", "smtp://bob@b.test?auth=entra"],
        ["smtp://ann:${CLOUDMAIL_SMTP_PASSWORD}@a.test", "smtp://ann:${CLOUDMAIL_SMTP_PASSWORD}@b.test"],
        ["resend://", "smtp://resend:${RESEND_API_KEY}@b.test"],
    ],
)
def test_a_variable_may_go_to_one_host_or_to_each_that_names_it(sqlite_url, resend_server, relays):
    assert EmailDispatcher(sqlite_url, relays).drain().sent == 0


def test_resends_key_goes_to_one_host_unless_it_is_given(sqlite_url, resend_server):
    with pytest.raises(ConfigurationError, match=r"RESEND_API_KEY would go to 127\.0\.0\.1 and localhost.*api_key="):
        EmailDispatcher(sqlite_url, ["resend://", ResendRelay(api_url="http://localhost:9")])
    assert EmailDispatcher(sqlite_url, ["resend://", ResendRelay("re_2", api_url="http://localhost:9")])


def test_a_server_that_echoes_the_variable_gets_it_into_no_log_or_record(rig, smtp, monkeypatch, caplog):
    monkeypatch.setenv("PASS", "hunter2")
    smtp.users = {"ann": "hunter2"}
    smtp.on("dot", "554 5.7.1 hunter2 may not send")
    mail_id = rig.send()
    dispatcher = rig.dispatcher(smtp.url.replace("//", "//ann:${PASS}@"))
    dispatcher.drain()
    assert "*** may not send" in rig.record(mail_id).last_error
    assert "hunter2" not in caplog.text + repr(dispatcher)
