import http.client
from contextlib import closing
from datetime import timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from cloudmail import ConfigurationError, PermanentRelayError, RelayUnavailableError, TransientRelayError
from cloudmail.dispatch.options import Timings
from tests.dispatch.rig import PATIENCE, about, wait_for_line
from tests.support.dispatchers import DispatcherProcess
from tests.support.loopback import HOST, free_port, is_listening
from tests.support.proxy import BUSY, FORBIDDEN
from tests.support.waiting import wait_until


@pytest.fixture
def port():
    return free_port()


def ask(port, path, method="GET"):
    with closing(http.client.HTTPConnection(HOST, port, timeout=PATIENCE)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def metrics(port):
    """Each sample under its name and the values of its labels."""
    families = text_string_to_metric_families(ask(port, "/metrics")[1])
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def test_three_paths_are_served_on_loopback_until_the_stop(rig, relay, port):
    dispatcher = rig.start(relay, health_port=port)
    assert dispatcher._health.socket.getsockname() == (HOST, port)
    wait_until(lambda: ask(port, "/readyz") == (200, "ok\n"))
    assert ask(port, "/healthz?from=probe") == (200, "ok\n")
    assert ask(port, "/healthz", "HEAD") == (200, "")
    assert {ask(port, path)[0] for path in ("/", "/outbox.db", "/metrics/", "/healthz/../outbox.db")} == {404}
    assert ask(port, "/metrics", "POST")[0] == 501
    dispatcher.stop()
    assert not is_listening(port)


def test_a_port_in_use_is_named_and_nothing_starts(rig, relay, smtp):
    dispatcher = rig.dispatcher(relay, health_port=smtp.port)
    with pytest.raises(ConfigurationError, match=f"{smtp.port}.*--health-port"):
        dispatcher.start()
    assert dispatcher._runtime is None


def test_a_providers_outage_is_no_reason_to_restart(rig, relay, port):
    down = relay.on(RelayUnavailableError("down"))
    rig.send()
    rig.start(relay, health_port=port, retry_delay=0.1)
    wait_until(lambda: ask(port, "/readyz") == (503, "every relay is paused\n"))
    assert ask(port, "/healthz")[0] == 200
    assert metrics(port)["cloudmail_relay_paused", "1", "Relay"] == 1
    down.cancel()
    wait_until(lambda: ask(port, "/readyz")[0] == 200)
    assert metrics(port)["cloudmail_relay_paused", "1", "Relay"] == 0


@pytest.mark.parametrize("store_kind", ["azure", "postgres"])
def test_a_stores_outage_shows_and_is_no_reason_to_restart(any_rig, link, relay, port):
    any_rig.start(relay, url=link.url, health_port=port)
    wait_until(lambda: ask(port, "/readyz")[0] == 200)
    link.cut()
    wait_until(lambda: ask(port, "/readyz") == (503, "the store is unavailable\n"))
    assert ask(port, "/healthz")[0] == 200
    assert metrics(port)["cloudmail_store_up",] == 0
    link.restore()
    wait_until(lambda: ask(port, "/readyz")[0] == 200, PATIENCE)


def test_a_stuck_loop_is_unhealthy(rig, relay, port, gate, monkeypatch):
    dispatcher = rig.dispatcher(relay, health_port=port, _timings=Timings(loop_stuck_after=0.2))
    receive = dispatcher._store.waiting.receive
    monkeypatch.setattr(dispatcher._store.waiting, "receive", lambda *arguments: gate(None) or receive(*arguments))
    dispatcher.start()
    wait_until(lambda: ask(port, "/healthz") == (503, "the loop is stuck\n"))


def test_metrics_tell_outcomes_times_and_the_backlog(rig, relay, port, gate, caplog):
    relay.on(PermanentRelayError("550"), when=about("Bad"))
    relay.on(gate, when=about("Slow"))
    ids = [*rig.send_many(3, priority="high"), rig.send("Bad")]
    rig.send("Slow")
    rig.send_many(2, priority="low", send_at=timedelta(days=1))
    rig.start(relay, health_port=port)
    for mail_id in ids:
        wait_for_line(caplog, mail_id)

    found = metrics(port)
    assert all(name.startswith("cloudmail_") for name, *_ in found)
    assert [found["cloudmail_mails_total", outcome] for outcome in ("sent", "failed", "expired")] == [3, 1, 0]
    assert found["cloudmail_delivery_seconds_count", "high"] == 3
    assert found["cloudmail_relay_seconds_count", "Relay"] == 4
    assert [found["cloudmail_backlog", priority] for priority in ("high", "normal", "low")] == [0, 1, 2]
    assert found["cloudmail_oldest_due_age_seconds",] > 0


def test_a_suspect_relay_shows_as_a_pause_does_even_in_a_worker_that_has_not_called_it(rig, relay, port):
    relay.on(TransientRelayError("550 Suspended"))
    rig.send_many(5)
    with pytest.raises(RelayUnavailableError):
        rig.drain(relay, retry_delay="1h")
    rig.start(relay, health_port=port)
    wait_until(lambda: ask(port, "/readyz") == (503, "every relay is paused\n"))
    assert (metrics(port)["cloudmail_relay_paused", "1", "Relay"], ask(port, "/healthz")[0]) == (1, 200)


def store_shows_as(port):
    return ask(port, "/readyz")[0], metrics(port)["cloudmail_store_up",]


def test_an_idle_worker_shows_a_full_disk(rig, smtp, port):
    with DispatcherProcess(store=rig.url, queue=rig.queue, relay=smtp.url, health_port=port) as process:
        process.wait_until_ready()
        wait_until(lambda: store_shows_as(port) == (200, 1))
        process.fill_disk()
        wait_until(lambda: store_shows_as(port) == (503, 0))
        process.free_disk()
        wait_until(lambda: store_shows_as(port) == (200, 1), PATIENCE)


def test_an_idle_worker_shows_that_only_the_table_is_down(azure_rig, azure_proxy, relay, port):
    azure_rig.client.setup()
    azure_rig.start(relay, url=azure_proxy.connection_string, health_port=port)
    wait_until(lambda: store_shows_as(port) == (200, 1))
    with azure_proxy.inject(BUSY, when=lambda call: call.service == "table"):
        wait_until(lambda: store_shows_as(port) == (503, 0), PATIENCE)
    wait_until(lambda: store_shows_as(port) == (200, 1), PATIENCE)


def test_a_forbidden_table_is_an_outage_unless_the_worker_runs_without_it(azure_rig, azure_proxy, relay, port):
    azure_proxy.inject(FORBIDDEN, when=lambda call: call.service == "table")
    for table, shown in ((True, (503, 0)), (False, (200, 1))):
        with azure_rig.dispatcher(relay, url=azure_proxy.connection_string, health_port=port, table=table):
            wait_until(lambda shown=shown: store_shows_as(port) == shown)
