"""A day of the shop's mail. It goes through the real dispatcher, and is then backdated through private modules."""

import sqlite3
import time
from collections import Counter, defaultdict
from contextlib import closing
from datetime import UTC, datetime, timedelta

from cloudmail import EmailAdmin, EmailClient, EmailDispatcher
from cloudmail.features import documents, workers
from cloudmail.stores.urls import open_store
from demo import shop

_HOUR = 3600
_TRAFFIC = [2, 1, 1, 1, 2, 3, 5, 8, 11, 14, 15, 14, 12, 13, 15, 14, 12, 11, 12, 13, 10, 7, 5, 3]
"""For each hour of the day."""


def fill(path, provider, scale):
    url, now = f"sqlite:///{path}", time.time()
    with EmailClient(url) as client, EmailAdmin(url) as admin:
        hours = [now // _HOUR * _HOUR - back * _HOUR for back in range(24)]
        times = [
            shop.chance.uniform(hour, min(hour + _HOUR, now) - 10)
            for hour in hours
            for _ in range(round(_TRAFFIC[int(hour // _HOUR % 24)] * scale))
        ]
        queued_at = {}
        for moment in times:
            mail, priority = shop.order_mail()
            queued_at[client.send(mail, priority=priority)] = moment
        client.send_campaign("autumn-news", shop.newsletter("Autumn at Acme", round(30 * scale)))
        queued_at |= {record.id: hours[3] + at for at, record in enumerate(admin.records(campaign="autumn-news"))}
        _update(path, "created_at = ?", queued_at)
        dispatcher = EmailDispatcher(url, provider, keep_bodies="7d", retry_delay="20m")
        dispatcher.drain()
        _update(path, "finished_at = CASE WHEN finished_at THEN ? + 0.6 END", queued_at)
        provider.report(admin, lambda id: datetime.fromtimestamp(queued_at.get(id, time.time() - 4) + 4, UTC))
        _count_by_hour(url, admin)
        for days in (1, 3):
            client.send(shop.order_mail("jane@example.com")[0], send_at=timedelta(days=days))
        admin.suppress("legal-hold@example.org")
    with EmailClient(url, queue="billing") as client:
        client.send(shop.order_mail("jane@example.com")[0])


def _update(path, assignment, values):
    with closing(sqlite3.connect(path)) as database, database:
        database.executemany(
            f"UPDATE cloudmail_outbox SET {assignment} WHERE id = ?", map(tuple, map(reversed, values.items()))
        )


def _count_by_hour(url, admin):
    counts = defaultdict(Counter)
    for record in admin.records():
        counts[record.created_at.timestamp() // _HOUR * _HOUR][
            "deferred" if record.state == "pending" else record.state
        ] += 1
    with closing(open_store(url, admin.queue)) as store:
        store.documents.delete(documents.keys(store.documents, "counts:"))
        for hour, outcomes in counts.items():
            workers.add_counts(store.documents, store.queue, hour, outcomes, str(hour))
