"""A dispatcher with nothing to do: how soon it notices a mail, and what its polling costs."""

import math
import random
import statistics
import time
from contextlib import ExitStack

from benchmarks.contenders import sample
from benchmarks.contenders.with_cloudmail import sample_message
from benchmarks.harness.report import number
from benchmarks.harness.sink import FAST, Sink
from benchmarks.harness.stores import every_store, new_queue
from benchmarks.harness.trials import cloudmail
from cloudmail import EmailClient
from tests.support.azurite import Azurite

_SETTLED = 2.5  # Seconds after a dispatcher's last mail, by which its polling has slowed as far as it does.
_AFTER_HOUSEKEEPING = 12  # It runs ten seconds after the start and then hourly, so it must not be multiplied.


def latency(plan, report):
    """Each mail needs seconds of quiet before it, so several queues, each with its own dispatcher, wait at once."""
    with every_store() as stores, Sink(FAST) as sink, ExitStack() as stack:
        queues = [
            (store, _idle_queue(stack, url, sink)) for store, url in stores.items() for _ in range(plan.idle_queues)
        ]
        # Each dispatcher's first mail loads modules and opens a connection, so it is not timed.
        for mail, (_, client) in enumerate(queues):
            client.send(sample_message(sample.fields(mail)))
        sink.wait_for(len(queues))
        sent = {}
        for mail, (due_at, (store, client)) in enumerate(_timetable(queues, plan.mails_per_idle_queue), len(queues)):
            time.sleep(max(due_at - time.monotonic(), 0))
            sent[mail] = store, time.monotonic()
            client.send(sample_message(sample.fields(mail)))
        sink.wait_for(len(queues) + len(sent))
        arrived_at = sink.verified(len(queues) + len(sent))
    for store in stores:
        times = sorted(1000 * (arrived_at[mail] - at) for mail, (name, at) in sent.items() if name == store)
        p50, p99 = statistics.median(times), times[math.ceil(0.99 * len(times)) - 1]
        result = f"p50 {number(p50)} ms, p99 {number(p99)} ms, of {len(times)} mails"
        report.further("From `send()` to the sink, idle dispatcher", store, result)


def requests(plan, report):
    with Azurite() as azurite, Sink(FAST) as sink, cloudmail(azurite.connection_string) as dispatcher:
        dispatcher.call("set_up")
        dispatcher.call("time_sends", range(1))
        dispatcher.begin("work", sink.port, FAST.threads)
        sink.wait_for(1, [dispatcher])
        time.sleep(_AFTER_HOUSEKEEPING)
        before = dispatcher.usage()
        time.sleep(plan.idle_window)
        after = dispatcher.usage()
    count, load = after.requests - before.requests, (after.cpu - before.cpu) / plan.idle_window
    result = f"{round(count * 3600 / plan.idle_window, -2):,.0f}, from {count} in {plan.idle_window:g} s"
    report.further("Storage requests an hour, idle dispatcher", "Azure", f"{result}, at {load:.1%} of a core")
    report.note("The idle requests are polls alone. Housekeeping adds its own once an hour.")


def _idle_queue(stack, url, sink):
    queue = new_queue()
    client = stack.enter_context(EmailClient(url, queue=queue, ledger=True))
    client.setup()
    stack.enter_context(cloudmail(url, queue)).begin("work", sink.port, FAST.threads)
    return client


def _timetable(queues, mails):
    """The gaps vary by a whole poll, so that mail comes at every point between two polls alike."""
    entries = []
    for queue in queues:
        due_at = time.monotonic()
        for _ in range(mails):
            due_at += _SETTLED + random.random()
            entries.append((due_at, queue))
    return sorted(entries, key=lambda entry: entry[0])
