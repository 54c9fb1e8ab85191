"""Campaigns: how fast they go, and what they cost to queue, to store and to pause."""

import statistics
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from azure.data.tables import TableClient
from azure.storage.blob import ContainerClient

from benchmarks.contenders import sample
from benchmarks.contenders.with_cloudmail import sample_message
from benchmarks.harness.report import number
from benchmarks.harness.sink import FAST, Sink
from benchmarks.harness.stores import every_store, new_queue, sqlite_file
from benchmarks.harness.trials import cloudmail, drain, send_and_drain
from benchmarks.harness.turns import take_turns
from benchmarks.plan import MB
from benchmarks.suites.azure import celery_on
from cloudmail import EmailAdmin, EmailClient
from cloudmail.stores.sql.database import Database
from tests.support.azurite import API_VERSION, Azurite
from tests.support.dispatchers import DispatcherProcess
from tests.support.resend import ResendServer
from tests.support.waiting import wait_until

_SHARING_MAILS = 300
_AZURE_SHARE = 10  # Azurite slows with the size of its table, and had not taken 50,000 mails after nine minutes.


def through_resend(plan, report):
    with every_store() as stores:
        for store, url in stores.items():
            count = plan.campaign_mails // (_AZURE_SHARE if store == "Azure" else 1)
            took, urgent, requests = _through_resend(url, count)
            result = (
                f"{number(took)} s in {requests:,} requests; a `high` mail meanwhile took {number(urgent)} s at most"
            )
            report.further(f"A campaign of {count:,} through the Resend double at `?rate=10/s`", store, result)


def _through_resend(url, count):
    queue, waits = new_queue(), []
    with cloudmail(url, queue) as sender:
        sender.call("set_up")
        sender.call("time_campaign", range(count))
    with ResendServer(rate=10) as resend, EmailClient(url, queue=queue) as client:
        began_at = time.monotonic()
        with DispatcherProcess(environment=resend.environment, store=url, queue=queue, relay="resend://?rate=10/s"):
            for fifths in range(1, 5):
                resend.wait_for(count * fifths // 5, 1800)
                sent_at, mail_id = time.time(), client.send(sample_message(sample.fields(-fifths)), priority="high")
                waits.append(_arrival(resend, mail_id) - sent_at)
            resend.wait_for(count + len(waits), 1800)
            took = time.monotonic() - began_at
    if Counter(mail["to"][0] for mail in resend.mails) != Counter(map(sample.recipient, range(-len(waits), count))):
        raise RuntimeError("a mail was lost or repeated")
    return took, max(waits), len(resend.requests)


def _arrival(resend, mail_id):
    def calls():
        return [each.time for each in list(resend.requests) if each.headers["Idempotency-Key"] == mail_id]

    wait_until(lambda: calls() and any(each["tags"][0]["value"] == mail_id for each in resend.mails[-2000:]), 600, 0.1)
    return calls()[-1]


def beside_celery(plan, report):
    count = plan.azure_campaign_mails

    def ours(azurite):
        contender = partial(cloudmail, azurite.connection_string, new_queue())
        with contender() as sender:
            sender.call("set_up")
            before, took = sender.usage(), sender.call("time_campaign", range(count))
            requests = (sender.usage().requests - before.requests) / count
        drained = drain(contender, count, FAST)
        return {"rate": count / (took + count / drained["rate"]), "requests": requests + drained["drain_requests"]}

    def celery(azurite):
        figures = send_and_drain(partial(celery_on, azurite, new_queue()), count, FAST)
        return {"rate": 1 / (figures["send_time"] / 1000 + 1 / figures["rate"]), "requests": figures["requests"]}

    results = take_turns(plan.runs, {"cloudmail": ours, "Celery": celery}, Azurite)
    mine, theirs, work = (
        results["cloudmail"],
        results["Celery"],
        f"Azure, queueing and draining a campaign of {count:,}",
    )
    rates = f"{number(mine['rate'])}/s", f"Celery: {number(theirs['rate'])}/s"
    report.ratio(work, *rates, mine["rate"] / theirs["rate"])
    report.requests(f"{work}: requests a mail", mine["requests"], f"Celery: {theirs['requests']:.2f}")


def shared_attachment(plan, report):
    with every_store() as stores:
        for store, url in stores.items():
            with cloudmail(url) as sender:
                sender.call("set_up")
                before = _stored_bytes(store, url)
                sender.call("time_campaign", range(_SHARING_MAILS), MB)
            result = f"{number((_stored_bytes(store, url) - before) / MB)} MB stored"
            report.further(f"A campaign of {_SHARING_MAILS} that share a 1 MB attachment", store, result)


def _stored_bytes(store, url):
    if store == "SQLite":
        return sum(file.stat().st_size for file in Path(url.removeprefix("sqlite:///")).parent.iterdir())
    if store == "PostgreSQL":
        with (database := Database(url)).begin() as connection:
            size = connection.exec_driver_sql("SELECT pg_database_size(current_database())").scalar_one()
        database.close()
        return size
    blobs = ContainerClient.from_connection_string(url, "cloudmail", api_version=API_VERSION).list_blobs()
    rows = TableClient.from_connection_string(url, "cloudmail").list_entities()
    sizes = (len(value) if isinstance(value, bytes) else 2 * len(str(value)) for row in rows for value in row.values())
    return sum(blob.size for blob in blobs) + sum(sizes)


def queueing(plan, report):
    found = []
    for count in (plan.campaign_mails, 10 * plan.campaign_mails):
        with sqlite_file() as file, cloudmail(f"sqlite:///{file}") as sender:
            took = sender.call("time_campaign", range(count))
            found.append(f"{count:,} in {number(took)} s, with {sender.usage().peak_memory / MB:.0f} MB")
    report.further("Queueing a campaign", "SQLite", "; ".join(found))


def paused(plan, report):
    """The window is a whole turn of Azure's parked bundles, and begins once the worker has first parked them."""
    window, mails = 5 * plan.idle_window, plan.mails_per_idle_queue
    with every_store() as stores, Sink(FAST) as sink, ExitStack() as stack:
        senders = {store: stack.enter_context(cloudmail(url)) for store, url in stores.items()}
        for store, sender in senders.items():
            sender.call("set_up")
            share = _AZURE_SHARE if store == "Azure" else 1
            sender.call("shrink_bundles", share)
            sender.call("time_campaign", range(10**6, 10**6 + plan.campaign_mails // share))
            with EmailAdmin(stores[store]) as admin:
                admin.pause(campaign="news")
                admin.setup()  # It indexes the records, which a worker does once for any mail, paused or not.
        workers = {store: stack.enter_context(cloudmail(url)) for store, url in stores.items()}
        for worker in workers.values():
            worker.begin("work", sink.port, FAST.threads)
        time.sleep(plan.idle_window / 2)
        before = {store: worker.usage().cpu for store, worker in workers.items()}
        time.sleep(window)
        shares = {store: (worker.usage().cpu - before[store]) / window for store, worker in workers.items()}
        sent_at = []
        for sender in senders.values():
            for _ in range(mails):
                sent_at.append(sender.call("send_now", len(sent_at)))
                time.sleep(0.77)
        sink.wait_for(len(sent_at), workers.values())
        waits = [1000 * (arrived - sent) for arrived, sent in zip(sink.verified(len(sent_at)), sent_at, strict=True)]
    for at, (store, share) in enumerate(shares.items()):
        result = f"{share:.1%} of a core; other mail takes {number(statistics.median(waits[at * mails :][:mails]))} ms"
        report.further(f"A worker beside a paused campaign of {plan.campaign_mails:,}", store, result)
    report.note("On Azure the paused campaign has a tenth of the mails in as many bundles, since no row of it is read.")
