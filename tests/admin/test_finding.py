"""Records, and the indexes that find them."""

import time
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudmail import ConfigurationError, EmailAdmin, MailMessage, MailState, PermanentRelayError
from cloudmail.model.causes import cause_of
from cloudmail.model.header import Header, Summary
from cloudmail.model.ids import keyed_id, new_id
from cloudmail.model.progress import Progress
from cloudmail.stores.azure import api
from cloudmail.stores.azure.ledger import Entry
from cloudmail.stores.azure.rules import Row
from tests.dispatch.rig import ANN, BOB, EVA, about, large_mail, mail
from tests.stores.rig import DAY, Rig


def ids_of(records):
    return [record.id for record in records]


def test_a_record_names_the_sender_the_template_and_the_relay(any_rig, admin, relay, store_kind):
    reset = MailMessage(
        sender="Shop <id@example.com>", to=ANN, template="password_reset", context={"url": "https://x.test"}
    )
    send = any_rig.client.send
    ids = [send(reset), send(reset, render="dispatch"), send(large_mail()), send(reset, send_at=timedelta(days=1))]
    origins = [("id@example.com", "password_reset")] * 2 + [
        ("shop@example.com", None),
        ("id@example.com", "password_reset"),
    ]
    if store_kind != "azure":
        assert [(record.sender, record.template) for record in map(admin.status, ids)] == origins
    any_rig.drain(relay)
    admin.cancel(ids[-1])
    records = list(map(admin.status, ids))
    assert [(record.sender, record.template) for record in records] == origins
    assert [record.relay for record in records] == ["Relay", "Relay", "Relay", None]


def test_every_filter_finds_the_same_before_and_after_indexing(any_rig, admin, relay):
    def send(number, **fields):
        return any_rig.client.send(mail(str(number), **fields), idempotency_key=str(number) if number % 2 else None)

    relay.on(PermanentRelayError("550 Blocked, ref 8f3a9c21"), when=about("3"))
    ids = [send(0), send(1, to=BOB, tags={"a": "1"}), send(2, to=[ANN.upper(), BOB], sender=EVA)]
    any_rig.drain(relay)
    middle = datetime.now(UTC)
    ids += [send(3, tags={"a": "1", "b": "%"}), send(4, to=EVA)]
    any_rig.drain(relay)
    ids.append(any_rig.client.send(mail(tags={"a": "1"}), send_at=timedelta(days=1)))
    any_rig.store.waiting.receive("normal", 32, 60)
    expected = [
        ({}, [5, 4, 3, 2, 1, 0]),
        ({"limit": 2}, [5, 4]),
        ({"to": ANN}, [5, 3, 2, 0]),
        ({"to": "Ann <ANN@example.com>", "limit": 3}, [5, 3, 2]),
        ({"to": ANN, "until": middle}, [2, 0]),
        ({"to": ANN, "state": "failed"}, [3]),
        ({"tags": {"a": "1"}}, [5, 3, 1]),
        ({"tags": {"a": "1", "b": "%"}, "since": timedelta(hours=1)}, [3]),
        ({"sender": EVA.upper()}, [2]),
        ({"since": middle}, [5, 4, 3]),
        ({"until": middle, "limit": 2}, [2, 1]),
        ({"error": "blocked, ref ID"}, [3]),
        ({"state": MailState.PENDING}, [5]),
    ]
    for _ in range(2):
        assert [(query, [*map(ids.index, ids_of(admin.records(**query)))]) for query, _ in expected] == expected
        admin.setup()


@pytest.mark.parametrize(
    "query",
    [{"state": "lost"}, {"limit": 0}, {"error": " "}, {"since": datetime(2030, 1, 1)}, {"until": "today"}],  # noqa: DTZ001
)
def test_a_bad_search_is_refused_at_once(sqlite_admin, query):
    with pytest.raises(ConfigurationError, match=next(iter(query))):
        sqlite_admin.records(**query)


@pytest.fixture
def ledger(azure_url, queue):
    """Writes rows as a worker does, or without the index as the first release did."""
    rig, numbers = Rig(azure_url, queue), count()

    def write(total, *, age=0, indexed=True, to=None, together=5):
        rows = []
        for number in (next(numbers) for _ in range(total)):
            at = time.time() - age
            mail_id = keyed_id(queue, str(number)) if number % 10 == 0 else new_id(at)
            summary = Summary(recipients=(to or f"p{number}@example.com",))
            rows.append(
                Row(Header(mail_id, "normal", at, 1, Progress("s")), summary, MailState.SENT, "m", finished_at=at)
            )
            time.sleep(0.001)
        for start in range(0, total, together):
            some, resources = rows[start : start + together], rig.store.resources
            if indexed:
                resources.index.add(some)
                resources.ledger.write_all([Entry(row) for row in some])
            else:
                resources.ledger.create()
                for entity in map(resources.ledger._entity, some):
                    resources.api.clients.table.create_entity(entity | {"indexed": None})
        return [row.header.id for row in reversed(rows)]

    with rig.client:
        yield rig, write


@pytest.fixture
def spans(monkeypatch, azurite):
    """Runs a function, and gives its queries and how many rows their key ranges and page sizes let Azure scan."""
    found, pages = [], api.AzureApi.pages

    def counted(self, what, listing):
        for page in pages(self, what, listing):
            if "table" in what:
                assert "RowKey ge" in listing.args[0]
                assert listing.args[0].count(" and ") == 2, "only keys may be filtered on"
                found.append(len(page))
            yield page

    def measure(function):
        found.clear()
        with monkeypatch.context() as patch:
            patch.setattr(api.AzureApi, "pages", counted)
            function()
        return len(found), sum(found)

    return measure


def test_ten_times_the_ledger_takes_the_same_requests_and_rows(ledger, spans):
    rig, write = ledger
    write(60, age=DAY, together=1)
    hers, newest = write(3, to=ANN), write(17)
    with EmailAdmin(rig.url, queue=rig.queue) as admin:

        def look():
            assert ids_of(admin.records(to=ANN, limit=50)) == hers
            assert ids_of(admin.records(limit=20)) == newest + hers
            rig.purge(30 * DAY)

        small = spans(look)
        write(720, age=2 * DAY, together=40)
        assert spans(look) == small


def test_rows_of_the_release_are_found_before_and_after_setup(ledger, spans):
    rig, write = ledger
    old = write(12, age=DAY, indexed=False, to=ANN)
    new = write(3, to=ANN)
    with EmailAdmin(rig.url, queue=rig.queue) as admin:
        assert ids_of(admin.records(to=ANN)) == ids_of(admin.records()) == new + old
        admin.setup()
        assert sum(rig.store.maintenance.index_all()) == 0
        found = []
        assert spans(lambda: found.extend(ids_of(admin.records(to=ANN)) + ids_of(admin.records())))[0] > 0
        assert found == 2 * (new + old)


def test_a_purge_takes_the_index_with_the_rows(ledger, azurite):
    rig, write = ledger
    write(12, age=40 * DAY)
    kept = write(2)
    rig.skip_ahead(2 * DAY)
    assert [sum(batch.records for batch in rig.purge(30 * DAY)) for _ in range(2)] == [12, 0]
    with azurite.tables() as tables:
        rows = tables.get_table_client("cloudmail").query_entities(f"PartitionKey eq '_index:{rig.queue}'")
        assert [row["RowKey"][:2] for row in rows] == ["al", "at", "te", "te"]
    assert rig.listed() == kept


@pytest.mark.parametrize("store_kind", ["sqlite", "postgres"])
def test_workers_index_the_outbox_and_a_purge_takes_the_entries(any_rig, admin, relay):
    sql = Rig(any_rig.url, any_rig.queue)
    any_rig.client.send(mail(cc=BOB, tags={"a": "1"}))
    with sql.client:
        counts = [sql.execute("SELECT count(*) FROM cloudmail_lookup")]
        any_rig.drain(relay)
        counts.append(sql.execute("SELECT count(*) FROM cloudmail_lookup"))
        admin.purge(0)
        assert [*counts, sql.execute("SELECT count(*) FROM cloudmail_lookup")] == [[(0,)], [(3,)], [(0,)]]


@pytest.mark.parametrize(
    ("errors", "cause"),
    [
        (
            [
                "ann@example.com: 550 5.1.1 <ann@example.com> unknown d9443c01a7336-2a3f si12345.67 - gsmtp",
                "b@x.org: 550 5.1.1 <b@x.org> unknown 41be03b00d2f7-c3 si9.1 - gsmtp; "
                "c@x.org: 550 5.1.1 <c@x.org> unknown a1b2c3d4 e5f6a7 - gsmtp",
            ],
            "550 5.1.1 <ADDRESS> unknown ID ID - gsmtp",
        ),
        (
            [
                f"smtp://10.0.0.1:587 did not take the mail: 554 5.7.1 [{ip}] listed "
                f"[AM4PEPF0002.eurprd04.prod.test {time}]"
                for ip, time in (("192.0.2.1", "2030-01-02T03:04:05.678Z"), ("198.51.100.22", "2030-02-03T04:05:06Z"))
            ],
            "smtp://10.0.0.1:587 did not take the mail: 554 5.7.1 [IP] listed [ID TIME]",
        ),
        (
            [f"too large ({size} bytes on the wire): 552 5.3.4 no" for size in ("40,000,001", "52,123")],
            "too large (N bytes on the wire): 552 5.3.4 no",
        ),
    ],
)
def test_errors_that_differ_in_addresses_and_ids_have_one_cause(errors, cause):
    assert set(map(cause_of, errors)) == {cause}


@given(st.text(), st.emails(domains=st.just("example.com")))
def test_a_cause_names_nobody(text, address):
    assert "@example.com" not in cause_of(f"{text} <{address}>")
