"""A drain beside a long suppression list, against one beside none."""

import time
from contextlib import closing
from functools import partial

from benchmarks.harness.report import number
from benchmarks.harness.sink import FAST
from benchmarks.harness.stores import every_store, new_queue
from benchmarks.harness.trials import cloudmail, fill_and_drain
from benchmarks.harness.turns import take_turns
from cloudmail import EmailDispatcher
from cloudmail.features import suppressions
from cloudmail.stores.urls import open_store


def long_list(plan, report):
    mails = {"Azure": plan.azure_mails, "SQLite": plan.sqlite_mails, "PostgreSQL": plan.postgres_mails}
    figure = f"{plan.suppressions:,} suppressions"
    with every_store() as without, every_store() as with_list:
        for store, count in mails.items():
            importing = _fill(with_list[store], plan.suppressions)
            urls = {"none": without[store], "long": with_list[store]}
            results = take_turns(plan.runs, {name: partial(_trial, url, count) for name, url in urls.items()})
            none, long = results["none"], results["long"]
            found = [
                f"a drain at {long['rate'] / none['rate']:.2f}× its speed without",
                f"a worker starts {number(long['start'] - none['start'])} s later",
                f"{long['drain_memory'] - none['drain_memory']:.0f} MB more",
                f"importing takes {number(importing)} s",
            ]
            if none["drain_requests"]:
                found.insert(1, f"{long['drain_requests']:.2f} requests a mail against {none['drain_requests']:.2f}")
            report.further(figure, store, "; ".join(found))


def _fill(url, count):
    with closing(open_store(url, "cloudmail")) as store:
        store.maintenance.setup()
        began_at = time.monotonic()
        suppressions.add(store.documents, (f"gone.{n}@customer.example" for n in range(count)), "manual", time.time())
        return time.monotonic() - began_at


def _trial(url, count):
    """The start is timed on an empty queue, as a drain that ends once it has read the list and found no mail."""
    figures = fill_and_drain(partial(cloudmail, url, queue := new_queue()), count, FAST)
    began_at = time.monotonic()
    EmailDispatcher(url, "smtp://127.0.0.1:9", queue=queue).drain()
    return figures | {"start": time.monotonic() - began_at}
