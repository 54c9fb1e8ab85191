"""`send_many` beside a loop of `send()`, on SQLite."""

from benchmarks.harness.report import number, spread
from benchmarks.harness.stores import sqlite_file
from benchmarks.harness.trials import cloudmail
from benchmarks.harness.turns import take_turns
from benchmarks.plan import MB


def send_many(plan, report):
    many, loop = f"`send_many` of {plan.bulk_mails:,}", "a loop of `send()`"
    results = take_turns(
        plan.runs,
        {
            many: lambda: _trial(plan.bulk_mails, lambda sender, numbers: sender.call("time_send_many", numbers)),
            loop: lambda: _trial(plan.bulk_mails, lambda sender, numbers: sum(sender.call("time_sends", numbers))),
        },
    )
    ours, theirs = results[many]["rate"], results[loop]["rate"]
    report.ratio(f"SQLite {many}", f"{number(ours)}/s", f"{loop}: {number(theirs)}/s", ours / theirs)
    for name, runs in results.items():
        report.costs("SQLite, queueing in bulk", name, spread(runs, "rate", "/s"), runs["cpu"], 0, runs["memory"])


def _trial(count, seconds_to_send):
    with sqlite_file() as file, cloudmail(f"sqlite:///{file}") as sender:
        sender.call("time_sends", range(1))
        before = sender.usage()
        seconds = seconds_to_send(sender, range(count))
        after = sender.usage()
    return {"rate": count / seconds, "cpu": 1000 * (after.cpu - before.cpu) / count, "memory": after.peak_memory / MB}
