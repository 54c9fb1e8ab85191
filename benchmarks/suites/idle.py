"""A worker with nothing to do: how soon it notices a mail, and what its waiting costs."""

import math
import random
import statistics
import time
from contextlib import ExitStack
from functools import partial

from benchmarks.harness.report import number
from benchmarks.harness.sink import FAST, Sink
from benchmarks.harness.stores import every_store, new_queue
from benchmarks.harness.trials import cloudmail, procrastinate
from cloudmail import EmailAdmin
from tests.support.postgres import Postgres

# Seconds after a worker's last mail. On Azure its polling slows with time, and on SQL it does not.
_BUSY, _QUIET, _AZURE_QUIET = 0.5, 2.5, 13
_AFTER_HOUSEKEEPING = 15  # It runs ten seconds after the start and then hourly, so it must not be multiplied.


def latency(plan, report):
    def measure(name, new_contender, quiet):
        times = _latencies([new_contender() for _ in range(plan.idle_queues)], plan.mails_per_idle_queue, quiet)
        p50, p99 = statistics.median(times), times[math.ceil(0.99 * len(times)) - 1]
        result = f"p50 {number(p50)} ms, p99 {number(p99)} ms, of {len(times)} mails"
        report.further(f"From `send()` to the sink, {quiet:g} to {quiet + 1:g} s after the last mail", name, result)

    with every_store() as stores:
        cases = [("Azure", _BUSY), ("Azure", _AZURE_QUIET), ("SQLite", _QUIET), ("PostgreSQL", _QUIET)]
        for store, quiet in cases:
            measure(store, lambda url=stores[store]: partial(cloudmail, url, new_queue()), quiet)
    with Postgres(durable=True) as postgres, ExitStack() as stack:
        measure("Procrastinate", lambda: partial(procrastinate, stack.enter_context(postgres.database())), _QUIET)


def cost(plan, report):
    with every_store() as stores, Sink(FAST) as sink, ExitStack() as stack:
        dispatchers = {}
        for mail, (store, url) in enumerate(stores.items()):
            idle = dispatchers["An idle dispatcher", store] = stack.enter_context(cloudmail(url))
            idle.call("set_up")
            idle.call("send_now", mail)
            paused = dispatchers["A paused dispatcher, with mail waiting", store] = stack.enter_context(
                cloudmail(url, queue := new_queue())
            )
            paused.call("time_send_many", range(100, 200))
            with EmailAdmin(url, queue=queue) as admin:
                admin.pause()
        for dispatcher in dispatchers.values():
            dispatcher.begin("work", sink.port, FAST.threads)
        sink.wait_for(len(stores), dispatchers.values())
        time.sleep(_AFTER_HOUSEKEEPING)
        before = {case: dispatcher.usage() for case, dispatcher in dispatchers.items()}
        time.sleep(plan.idle_window)
        after = {case: dispatcher.usage() for case, dispatcher in dispatchers.items()}
        sink.verified(len(stores))
    for case in sorted(dispatchers, key=lambda case: case[0], reverse=True):
        result = f"{(after[case].cpu - before[case].cpu) / plan.idle_window:.1%} of a core"
        if count := after[case].requests - before[case].requests:
            hourly = round(count * 3600 / plan.idle_window, -2)
            result += f", and {hourly:,.0f} storage requests an hour, from {count} in {plan.idle_window:g} s"
        report.further(*case, result)
    report.note("The idle figures leave out housekeeping, which runs once an hour, and the server's own CPU.")


def _latencies(contenders, mails, quiet):
    """Each mail needs quiet before it, so several queues, each with its own sender and worker, wait at once."""
    with Sink(FAST) as sink, ExitStack() as stack:
        senders = [stack.enter_context(contender()) for contender in contenders]
        # Each queue's first mail loads modules and opens connections, so it is not timed.
        for mail, (sender, contender) in enumerate(zip(senders, contenders, strict=True)):
            sender.call("set_up")
            sender.call("send_now", mail)
            stack.enter_context(contender()).begin("work", sink.port, FAST.threads)
        sink.wait_for(len(senders))
        sent_at = {}
        for mail, (due_at, sender) in enumerate(_timetable(senders, mails, quiet), len(senders)):
            time.sleep(max(due_at - time.monotonic(), 0))
            sent_at[mail] = sender.call("send_now", mail)
        sink.wait_for(len(senders) + len(sent_at))
        arrived_at = sink.verified(len(senders) + len(sent_at))
    return sorted(1000 * (arrived_at[mail] - at) for mail, at in sent_at.items())


def _timetable(senders, mails, quiet):
    """The gaps vary by a whole second, so that mail comes at every point between two polls alike."""
    entries = []
    for sender in senders:
        due_at = time.monotonic()
        for _ in range(mails):
            due_at += quiet + random.random()
            entries.append((due_at, sender))
    return sorted(entries, key=lambda entry: entry[0])
