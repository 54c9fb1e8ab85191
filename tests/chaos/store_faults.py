"""Stores that lose replies, refuse, fall silent, restart or fill up."""

import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.chaos.inboxes import SmtpInbox, pause_between
from tests.chaos.refusal_faults import everything
from tests.chaos.trial import BODY_SECRET, DISPATCHERS, PATIENCE, THREADS
from tests.support.dispatchers import python
from tests.support.postgres import Postgres
from tests.support.proxy import BUSY, DARK, LOSE_REPLY, AzureProxy
from tests.support.waiting import wait_until

BURST = 40
LEASE = 3


def lost_replies(trial, azurite):
    proxy = _behind_a_proxy(trial, azurite)
    rule = proxy.inject(LOSE_REPLY, rate=0.1, seed=trial.seed)
    trial.send(BURST * len(trial.rounds))
    trial.settle()
    # A renewal whose reply is lost loses the lease, but these relay calls end long before one is due.
    return trial.count(f"{rule.hits} replies lost", allowed=0)


def busy(trial, azurite):
    proxy = _behind_a_proxy(trial, azurite)
    return _outages(trial, lambda: proxy.inject(BUSY), proxy.heal, seconds=3)


def dark(trial, azurite):
    proxy = _behind_a_proxy(trial, azurite)
    return _outages(trial, lambda: proxy.inject(DARK), proxy.heal, seconds=5)


def restart(trial, postgres):
    _start(trial)
    return _outages(trial, postgres.stop, postgres.start, seconds=2)


def full_disk(trial):
    """First the sender's disk fills, and then the dispatchers' does, under the mail that the sender stored."""
    trial.open(SmtpInbox()).answer_late(pause_between(0.02, 0.2, trial.seed))
    with python("tests.chaos.filler", trial.url, trial.queue, stderr=subprocess.STDOUT) as filler:
        stored, _, error = filler.communicate(timeout=PATIENCE)[0].partition("\n")
    assert stored.isdecimal(), stored + error
    trial.stored = int(stored)
    if not trial.stored or not error.startswith("StoreError") or BODY_SECRET in error:
        trial.remarks.append(f"after {stored} mails on a filling disk, send() gave {error!r}")

    def complaints():
        return sum(process.log.count("the store is unavailable") for process in trial.running)

    trial.start(visibility_timeout=LEASE)
    for _ in trial.rounds:
        trial.send_and_wait_for_some(BURST)
        before = complaints()
        for process in trial.running:
            process.fill_disk()
        trial.send(1)  # So that there is surely something to write.
        wait_until(lambda before=before: complaints() > before, PATIENCE, what="a dispatcher to find the disk full")
        time.sleep(trial.dice.uniform(0, 2))
        for process in trial.running:
            process.free_disk()
        trial.settle()
    with closing(sqlite3.connect(trial.url.removeprefix("sqlite:///"))) as database:
        if (verdict := database.execute("PRAGMA integrity_check").fetchone()[0]) != "ok":
            trial.remarks.append(f"the database is damaged: {verdict}")
    return trial.count(f"full {len(trial.rounds) + 1} times", allowed=_in_flight(trial))


def with_every_other_fault(trial, server):
    if isinstance(server, Postgres):
        return everything(trial, server.stop, server.start)
    if server is None:
        rival = trial.enter_context(closing(sqlite3.connect(trial.url.removeprefix("sqlite:///"), timeout=PATIENCE)))
        return everything(trial, lambda: rival.execute("BEGIN IMMEDIATE"), rival.rollback)
    proxy = trial.enter_context(AzureProxy(server))
    trial.go_through(proxy.connection_string)
    return everything(trial, lambda: proxy.inject(BUSY), proxy.heal)


def _start(trial):
    trial.open(SmtpInbox()).answer_late(pause_between(0.02, 0.2, trial.seed))
    trial.start(visibility_timeout=LEASE)


def _behind_a_proxy(trial, azurite):
    proxy = trial.enter_context(AzureProxy(azurite))
    trial.go_through(proxy.connection_string)
    _start(trial)
    return proxy


def _outages(trial, begin, end, seconds):
    """Each strikes under load, and the application goes on sending through it."""
    for _ in trial.rounds:
        trial.send_and_wait_for_some(BURST)
        begin()
        with ThreadPoolExecutor(1) as application:
            sending = application.submit(trial.send, 5)
            time.sleep(seconds)
            end()
        sending.result()
    return trial.count(f"{len(trial.rounds)} outages of {seconds} s", allowed=_in_flight(trial))


def _in_flight(trial):
    """An outage outlasts the leases, so each relay call that it finds under way may be repeated."""
    return DISPATCHERS * THREADS * len(trial.rounds)
