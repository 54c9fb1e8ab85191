"""Whether ten times the work takes ten times as long, on SQLite."""

from functools import partial

from benchmarks.harness.report import number
from benchmarks.harness.sink import FAST
from benchmarks.harness.stores import sqlite_file
from benchmarks.harness.trials import cloudmail, fill_and_drain
from benchmarks.harness.turns import take_turns
from benchmarks.plan import MB
from benchmarks.suites.attachment import through_sqlite


def backlog(plan, report):
    counts = {f"{count:,} mails": count for count in (plan.small_backlog, 10 * plan.small_backlog)}
    results = take_turns(plan.runs, {name: partial(_drain, count) for name, count in counts.items()})
    times = {name: 1000 / runs["rate"] for name, runs in results.items()}
    _compare(report, "Ten times the backlog, SQLite", times, "a mail")
    report.drain_costs(f"SQLite drain, {FAST.name}, {FAST.threads} threads", results)


def size(plan, report):
    sizes = {f"{size / MB:g} MB": size for size in (plan.small_attachment_bytes, 10 * plan.small_attachment_bytes)}
    results = take_turns(plan.runs, {name: partial(through_sqlite, size) for name, size in sizes.items()})
    times = {name: runs["time"] / (sizes[name] / MB) for name, runs in results.items()}
    _compare(report, "Ten times the mail's size, SQLite", times, "a MB")
    report.attachment_costs("An attachment through SQLite", results)


def _drain(count):
    with sqlite_file() as file:
        return fill_and_drain(partial(cloudmail, f"sqlite:///{file}"), count, FAST)


def _compare(report, work, times, unit):
    small, large = times.values()
    for_small, for_large = (f"{name}: {number(time)} ms {unit}" for name, time in times.items())
    report.ratio(work, for_large, for_small, large / small)
