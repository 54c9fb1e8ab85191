"""How long a `high` mail takes while the dispatcher is busy with a backlog."""

import random
import time
from functools import partial

from benchmarks.contenders import sample
from benchmarks.contenders.with_cloudmail import sample_message
from benchmarks.harness.report import spread
from benchmarks.harness.sink import SLOW, Sink
from benchmarks.harness.stores import every_store, new_queue
from benchmarks.harness.trials import cloudmail
from benchmarks.harness.turns import take_turns
from cloudmail import EmailClient

_THREADS = 4  # So few that a backlog which Azurite holds with ease outlasts the wait.
_HIGH_LANE_IDLE = 2.5  # Seconds from the start, by which the polling for `high` mail has slowed as far as it does.


def behind_a_backlog(plan, report):
    backlog = plan.priority_backlog
    with every_store() as stores:
        results = take_turns(plan.runs, {store: partial(_trial, url, backlog) for store, url in stores.items()})
    for store, runs in results.items():
        result = f"{spread(runs, 'time', ' ms')}, ahead of {runs['overtaken']:.0f} older mails"
        report.further(f"A `high` mail behind a backlog of {backlog}, slow sink, {_THREADS} threads", store, result)


def _trial(url, backlog):
    queue = new_queue()
    with Sink(SLOW) as sink, cloudmail(url, queue) as dispatcher, EmailClient(url, queue=queue, ledger=True) as client:
        client.setup()
        client.send_many(sample_message(sample.fields(mail)) for mail in range(backlog))
        dispatcher.begin("work", sink.port, _THREADS)
        sink.wait_for(1, [dispatcher])
        time.sleep(_HIGH_LANE_IDLE + random.random())
        sent_at = time.monotonic()
        client.send(sample_message(sample.fields(backlog)), priority="high")
        sink.wait_for(backlog + 1, [dispatcher])
        dispatcher.stop()
        *others, arrived_at = sink.verified(backlog + 1)
    return {"time": 1000 * (arrived_at - sent_at), "overtaken": sum(at > arrived_at for at in others)}
