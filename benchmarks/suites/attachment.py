"""A large attachment that does not compress, through the queue and without one."""

from functools import partial

from benchmarks.harness.remote import Remote
from benchmarks.harness.report import number
from benchmarks.harness.stores import new_queue, sqlite_file
from benchmarks.harness.trials import cloudmail, deliver_attachment
from benchmarks.harness.turns import take_turns
from benchmarks.plan import MB
from tests.support.azurite import Azurite

_NO_QUEUE = "`EmailMessage` and `smtplib`"


def beside_smtplib(plan, report):
    size = plan.attachment_bytes
    with Azurite() as azurite:
        trials = {
            "SQLite": partial(through_sqlite, size),
            "Azure": lambda: deliver_attachment(partial(cloudmail, azurite.connection_string, new_queue()), size),
            _NO_QUEUE: lambda: deliver_attachment(partial(Remote, "benchmarks.contenders.with_smtplib:NoQueue"), size),
        }
        results = take_turns(plan.runs, trials)
    work, theirs = f"A {size / MB:g} MB attachment", results[_NO_QUEUE]
    for store in ("SQLite", "Azure"):
        ours = results[store]
        times = f"{number(ours['time'])} ms", f"{_NO_QUEUE}: {number(theirs['time'])} ms"
        report.ratio(f"{work}, from `send()` to the sink, {store}", *times, theirs["time"] / ours["time"])
        memory = f"{ours['extra_memory']:.0f} MB", f"its size (`smtplib` takes {theirs['extra_memory']:.0f} MB)"
        report.ratio(f"{work}, extra memory, {store}", *memory, ours["extra_memory"] * MB / size)
    report.attachment_costs(work, results)


def through_sqlite(size):
    with sqlite_file() as file:
        return deliver_attachment(partial(cloudmail, f"sqlite:///{file}"), size)
