import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

from cloudmail import EmailClient, MailMessage
from tests.cli.programs import BIN, cloudmail, dispatch, one_line
from tests.support.loopback import free_port
from tests.support.script import Gate
from tests.support.waiting import wait_until


def send(count=1, **fields):
    with EmailClient() as client:
        message = MailMessage(**{"sender": "app@example.com", "to": "pat@example.com", "subject": "Hi", **fields})
        return client.send_many([message] * count)


def states(ids):
    with EmailClient() as client:
        return sorted(client.status(mail_id).state for mail_id in ids)


def test_with_nothing_set_a_mail_goes_through_a_local_file_into_a_folder():
    done = cloudmail("send", "--from", "a@example.com", "--to", "b@example.com", "--subject", "Hi", "--text", "x")
    assert done.stderr.count("no store is set") == 1
    assert "1 sent" in dispatch("--drain").stdout
    assert b"Subject: Hi\r\n" in Path(f"sent-mail/{done.stdout.strip()}.eml").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "env", "named"),
    [
        (("--store", "sqlite:///real.db"), {}, "--relay"),
        ((), {"CLOUDMAIL_STORE": "UseDevelopmentStorage=true"}, "--relay"),
        ((), {"KUBERNETES_SERVICE_HOST": "10.0.0.1"}, "CLOUDMAIL_STORE"),
        ((), {"CLOUDMAIL_THREADS": "many"}, "CLOUDMAIL_THREADS"),
        (("--rate", "fast"), {}, "10/s"),
        (("--log-format", "xml"), {}, "json"),
    ],
)
def test_bad_settings_get_one_line_and_touch_nothing(arguments, env, named):
    assert named in one_line(dispatch("--drain", *arguments, env=env, code=2))
    assert list(Path().iterdir()) == []


@pytest.mark.usefixtures("on_azure")
def test_json_logs_have_one_line_for_each_outcome_and_no_chatter(smtp):
    [good], [bad] = send(), send(to="gone@example.com")
    smtp.on("rcpt", "550 5.1.1 no", when=lambda step: "gone" in step.argument)
    done = dispatch("--drain", "--relay", smtp.url, "--log-format", "json")
    first, *outcomes, last = map(json.loads, done.stderr.splitlines())
    assert sorted((line["outcome"], line["mail_id"]) for line in outcomes) == [("failed", bad), ("sent", good)]
    assert "dispatching" in first["message"]
    assert "1 sent, 1 failed" in last["message"]


@pytest.mark.usefixtures("on_sqlite")
def test_json_logs_name_the_tenant():
    with EmailClient() as client:
        client.send(MailMessage(sender="app@example.com", to="pat@example.com", subject="Hi"), tenant="acme")
    done = dispatch("--drain", "--relay", "file:out", "--log-format", "json")
    assert [line["tenant"] for line in map(json.loads, done.stderr.splitlines()) if "outcome" in line] == ["acme"]


@pytest.mark.usefixtures("on_sqlite")
def test_a_drain_exits_with_1_when_every_relay_is_down_and_fails_no_mail():
    ids = send(3)
    assert "unavailable" in dispatch("--drain", "--relay", f"smtp://127.0.0.1:{free_port()}", code=1).stderr
    assert states(ids) == ["pending"] * 3


def test_a_drain_exits_with_1_when_the_store_is_down():
    dispatch("--drain", "--store", "sqlite:///no/such/folder.db", "--relay", "file:out", code=1)


@pytest.mark.usefixtures("on_sqlite")
def test_flags_beat_the_environment_and_a_users_relay_is_closed():
    Path("mine.py").write_text(
        "from pathlib import Path\n"
        "class Mine:\n"
        "    def relay(self, mail): self.to = mail.recipients\n"
        "    def close(self): Path('closed').write_text(' '.join(self.to))\n"
    )
    send(cc="boss@example.com")
    env = {"CLOUDMAIL_RELAY": "file:never", "CLOUDMAIL_REDIRECT_TO": "qa@example.com"}
    dispatch("--drain", "--relay", "python:mine:Mine", env=env)
    assert Path("closed").read_text() == "qa@example.com"
    assert not Path("never").exists()


@pytest.mark.usefixtures("on_sqlite")
@pytest.mark.parametrize(("stop", "mode"), [(signal.SIGTERM, []), (signal.SIGINT, []), (signal.SIGTERM, ["--drain"])])
def test_a_signal_lets_relay_calls_end_and_releases_the_rest(smtp, stop, mode):
    ids = send(5)
    gate = Gate()
    smtp.on("dot", gate)
    command = [BIN / "cloudmail-dispatch", "--relay", smtp.url, "--threads", "2", *mode]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process, gate:
        gate.wait_for_arrival(2)
        wait_until(lambda: states(ids).count("processing") > 2)
        process.send_signal(stop)
        wait_until(lambda: states(ids).count("processing") == 2)
    assert process.returncode == 0
    assert states(ids) == ["pending"] * 3 + ["sent"] * 2


@pytest.mark.usefixtures("on_sqlite")
def test_at_a_terminal_a_drain_shows_progress_and_a_summary():
    send(3)
    ours, theirs = pty.openpty()
    command = [BIN / "cloudmail-dispatch", "--drain", "--relay", "file:out"]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env={**os.environ, "TERM": "xterm"}):
        shown = b""
        while b"deferred." not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"Dispatching" in shown
    assert b"3 sent" in shown
