"""Finding mail in a large SQL outbox, and what indexing it costs the senders."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import text

from benchmarks.contenders import sample
from benchmarks.contenders.with_cloudmail import sample_message
from benchmarks.harness.report import number
from benchmarks.harness.stores import sqlite_file
from benchmarks.suites import console
from cloudmail import EmailAdmin, EmailClient
from cloudmail.stores.sql.database import Database
from tests.support.postgres import Postgres

_PAGE = 50
_FILL = text(r"""
    WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :count)
    INSERT INTO cloudmail_outbox (
        queue, id, format, state, priority, created_at, finished_at, outcomes, subject, recipients, tags, size
    )
    SELECT 'cloudmail', '0000000000000000000000' || (1000000000 + n), 1, 'sent', 'normal', n + 1, n + 1, 's',
        'Your invoice', '["user' || (n / 5) || '@example.com"]',
        '{"kind":"kind' || (n % 3) || '","order":"' || n || '"}', 0
    FROM numbers
""")
_SEARCHES = {
    "a recipient of 5 mails": ({"to": "user1@example.com"}, 5),
    "an unknown recipient": ({"to": "nobody@example.com"}, 0),
    "a tag of one mail": ({"tags": {"order": "7"}}, 1),
    "the newest 50 of a tag that a third have": ({"tags": {"kind": "kind1"}}, _PAGE),
    "both of those tags": ({"tags": {"kind": "kind1", "order": "7"}}, 1),
}


def among_many_rows(plan, report):
    with sqlite_file() as file, Postgres(durable=True) as postgres:
        for store, url in {"SQLite": f"sqlite:///{file}", "PostgreSQL": postgres.url()}.items():
            with EmailAdmin(url) as admin:
                admin.setup()
                _fill(url, plan.outbox_rows)
                took, longest = _index_beside_a_sender(admin, url)
                result = f"{number(took)} s, and the slowest `send()` meanwhile took {number(1000 * longest)} ms"
                report.further(f"`cloudmail setup` indexing {plan.outbox_rows:,} records", store, result)
                times = {name: _time(admin, *search, plan.runs) for name, search in _SEARCHES.items()}
            result = "; ".join(f"{name}: {number(took)} ms" for name, took in times.items())
            report.further(f"A lookup among {plan.outbox_rows:,} records", store, result)
            console.add_trouble(url, plan.outbox_rows)
            report.further(f"The console on {plan.outbox_rows:,} records", store, console.time_pages(url, plan.runs))


def _fill(url, count):
    """Write the records of sent mail, with no index for them, as an earlier release leaves them."""
    database = Database(url)
    with database.begin(patient=True) as connection:
        connection.execute(text("DROP INDEX cloudmail_outbox_unindexed"))
        connection.execute(_FILL, {"count": count})
    database.close()


def _index_beside_a_sender(admin, url):
    with EmailClient(url, queue="other") as client, ThreadPoolExecutor(1) as pool:
        client.send(message := sample_message(sample.fields(0)))
        began_at, longest = time.monotonic(), 0
        indexing = pool.submit(admin.setup)
        while not indexing.done():
            sent_at = time.monotonic()
            client.send(message)
            longest = max(longest, time.monotonic() - sent_at)
            time.sleep(0.05)
        indexing.result()
    return time.monotonic() - began_at, longest


def _time(admin, filters, expected, runs):
    times = []
    for _ in range(runs):
        began_at = time.perf_counter()
        found = list(admin.records(**filters, limit=_PAGE))
        times.append(1000 * (time.perf_counter() - began_at))
        if len(found) != expected:
            raise RuntimeError(f"{filters} found {len(found)} records, not {expected}")
    return statistics.median(times)
