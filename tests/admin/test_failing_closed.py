"""No mail goes unless the pauses, cancel rules and suppressions have really been read."""

import pytest

from cloudmail import ConfigurationError, EmailAdmin, EmailClient, EmailDispatcher, SmtpRelay, StoreError
from cloudmail.features import documents
from cloudmail.stores.base import DocumentWrite
from tests.campaigns.lists import NAME, news
from tests.dispatch.rig import ANN, BOB, logged, mail
from tests.support.proxy import FORBIDDEN
from tests.support.web import Response

NO_TABLE = Response(404, b'{"odata.error": {"code": "TableNotFound"}}', {"x-ms-error-code": "TableNotFound"})


def at_the_table(call):
    return call.service == "table"


@pytest.fixture
def ordered(azure_rig):
    """A paused campaign, mail for a suppressed address, and one mail that may go."""
    with EmailAdmin(azure_rig.url, queue=azure_rig.queue) as admin:
        azure_rig.client.send_campaign(NAME, news(3))
        azure_rig.client.send(mail("Suppressed", to=f"{azure_rig.queue}@example.com"))
        azure_rig.send("Good")
        admin.pause(campaign=NAME)
        admin.suppress(f"{azure_rig.queue}@example.com")
    return azure_rig


@pytest.mark.parametrize("fault", [FORBIDDEN, NO_TABLE, Response(404, b"<html>Not found</html>")], ids=str)
@pytest.mark.parametrize("key", ["controls", "suppressed"])
def test_a_refusal_that_passes_as_a_worker_starts_lifts_nothing(ordered, azure_proxy, relay, fault, key):
    rule = azure_proxy.inject(fault, when=lambda call: at_the_table(call) and key in call.path + call.query, times=1)
    ordered.drain(relay, url=azure_proxy.connection_string)
    assert (rule.hits, relay.subjects) == (1, ["Good"])


@pytest.mark.parametrize("fault", [FORBIDDEN, NO_TABLE], ids=["forbidden", "missing"])
def test_a_table_that_stays_out_of_reach_is_an_outage_for_mail_without_the_ledger_too(
    azure_rig, azure_proxy, relay, fault
):
    with EmailClient(azure_rig.url, queue=azure_rig.queue, ledger=False) as client:
        client.send(mail())
    with azure_proxy.inject(fault, when=at_the_table), pytest.raises(StoreError, match="CLOUDMAIL_TABLE=false"):
        azure_rig.drain(relay, url=azure_proxy.connection_string)
    assert (relay.calls, azure_proxy.count(service="queue", method="GET")) == ([], 0)


def test_without_the_table_only_mail_without_the_ledger_goes(ordered, azure_proxy, relay, caplog, monkeypatch):
    with EmailClient(ordered.url, queue=ordered.queue, ledger=False) as client:
        client.send(mail("Untracked"))
    monkeypatch.setenv("CLOUDMAIL_TABLE", "false")
    ordered.drain(relay, url=azure_proxy.connection_string)
    with EmailAdmin(azure_proxy.connection_string, queue=ordered.queue) as admin:
        assert (admin.stats().workers, sum(admin.stats().waiting.values()), admin.purge(0).blobs) == (None, 3, 0)
        with pytest.raises(ConfigurationError, match="CLOUDMAIL_TABLE=false"):
            admin.pause()
    assert (relay.subjects, azure_proxy.count(service="table")) == (["Untracked"], 0)
    assert any("no pause, cancel by filter or suppression reaches" in line for line in logged(caplog))


def test_what_needs_the_table_is_refused_without_it(azure_url, sqlite_url, relay):
    with pytest.raises(ConfigurationError, match="only for Azure"):
        EmailDispatcher(sqlite_url, relay, table=False)
    with pytest.raises(ConfigurationError, match="quota"):
        EmailDispatcher(azure_url, SmtpRelay("localhost", quota="5/d"), table=False)


@pytest.mark.parametrize("prefix", ["controls", "suppressed:", "rule:"])
def test_an_order_that_was_edited_beyond_reading_is_an_outage(rig, sqlite_admin, relay, prefix):
    rig.send()
    sqlite_admin.suppress(ANN)
    sqlite_admin.cancel_matching(to=BOB)
    [key] = documents.keys(rig.store.documents, prefix)
    rig.store.documents.put([DocumentWrite(key, "{", rig.store.documents.get(key))])
    with pytest.raises(StoreError, match=f"{key} is unreadable"):
        rig.drain(relay)
    assert relay.calls == []
