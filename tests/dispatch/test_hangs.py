"""A relay or a template that never finishes holds no thread or socket, and sends no late copy."""

import threading
from datetime import timedelta
from pathlib import Path

import pytest

from cloudmail import DrainResult, MailMessage, RelayUnavailableError
from cloudmail.dispatch.options import Timings
from tests.dispatch.rig import ANN, PATIENCE, logged, wait_for_line
from tests.support.script import delay
from tests.support.waiting import wait_until


def threads(name):
    return [thread for thread in threading.enumerate() if thread.name == f"cloudmail-{name}"]


def connections_to(port):
    """How many of this machine's sockets are still connected to that port."""
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    return sum(row[2].endswith(f":{port:04X}") and row[3] == "01" for row in rows)


@pytest.mark.parametrize("stage", ["connect", "ehlo", "mail", "rcpt", "data", "dot", "resend"])
def test_a_server_that_stalls_leaks_no_thread_or_socket(rig, smtp, resend_server, gate, stage):
    server, url = (resend_server, "resend://") if stage == "resend" else (smtp, smtp.url)
    server.on(gate) if stage == "resend" else server.on(stage, gate)
    before = set(threads("worker"))
    ids = rig.send_many(4)
    dispatcher = rig.start(url, threads=2, relay_timeout=0.2, retry_delay="1h")
    workers = set(threads("worker")) - before
    wait_until(lambda: dispatcher._reporter.counts()["deferred"] == 4, PATIENCE)
    assert set(threads("worker")) - before == workers
    if Path("/proc/net/tcp").exists():
        assert connections_to(server.port) == 0
    assert all("did not answer within 0.2" in rig.record(each).last_error for each in ids)
    assert {rig.client.cancel(each) for each in ids} == {stage not in ("dot", "resend")}


def test_calls_that_were_given_up_never_send(rig, smtp, gate):
    smtp.on("rcpt", gate, times=1)
    stalled, expiring = rig.send("Stalled", priority="high"), rig.send("Expiring", expires_at=timedelta(seconds=0.3))
    rig.start(f"{smtp.url}?connections=1", relay_timeout=0.6, retry_delay=0.1)
    rig.wait_for("sent", stalled), rig.wait_for("expired", expiring)
    gate.open()
    rig.wait_for("sent", rig.send("Last"))
    assert [each.message["Subject"] for each in smtp.mails] == ["Stalled", "Last"]


def test_a_users_relay_that_wakes_late_cannot_get_the_mails_bytes(rig, relay, gate, caplog):
    sent = []
    relay.on(lambda outgoing: gate(outgoing) or sent.append(outgoing.as_bytes()))
    mail_id = rig.send()
    dispatcher = rig.start(relay, relay_timeout=0.2, retry_delay="1h")
    wait_for_line(caplog, f"deferred {mail_id}")
    gate.open()
    wait_until(lambda: dispatcher._runtime.router.routes[0].stuck_calls == 0)
    assert (sent, rig.state(mail_id)) == ([], "pending")


def test_a_users_relay_that_never_returns_gets_only_so_many_threads(rig, relay, gate):
    stuck = relay.on(gate)
    ids = rig.send_many(20)
    dispatcher = rig.start(relay, threads=1, relay_timeout=0.1, retry_delay=0.1, _timings=Timings(most_stuck_calls=3))
    with pytest.raises(RelayUnavailableError, match="3 calls to it have never returned"):
        dispatcher.drain(PATIENCE)
    assert (len(relay.calls), dispatcher._runtime.why_not_alive()) == (3, "every relay is stuck in calls")
    stuck.cancel()
    gate.open()
    rig.wait_for("sent", *ids)


def test_the_default_time_limit_leaves_room_for_the_relays_own(rig, smtp):
    smtp.on("dot", delay(0.5))
    rig.send()
    assert (rig.drain(smtp.url, _timings=Timings(usual_time_limit=0.1)).sent, len(smtp.mails)) == (1, 1)


def test_a_template_that_never_finishes_is_ended_and_fails_alone(rig, relay, caplog):
    Path("templates/endless").mkdir(parents=True)
    loops = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    Path("templates/endless/en.html").write_text("{% block subject %}Hi{% endblock %}" + loops)
    endless = rig.client.send(MailMessage(sender=ANN, to=ANN, template="endless"), render="dispatch")
    rig.send("Good")
    result = rig.drain(relay, threads=1, templates="templates", relay_timeout=0.2, retry_delay=0)
    assert (result, relay.subjects) == (DrainResult(sent=1, deferred=4, failed=1), ["Good"])
    assert "did not finish rendering" in rig.record(endless).last_error
    wait_until(lambda: not threads("render"))
    assert rig.client.cancel(endless)
    assert not any("paused" in line for line in logged(caplog))


def test_a_fault_in_preparing_a_mail_counts_as_an_attempt_and_no_crash(rig, relay, monkeypatch):
    monkeypatch.setattr("cloudmail.dispatch.delivery.open_payload", lambda *_: 1 / 0)
    mail_id = rig.send()
    assert rig.drain(relay, retry_delay=0, max_attempts=2) == DrainResult(deferred=1, failed=1)
    assert rig.record(mail_id).last_error == "preparing the mail raised ZeroDivisionError"
