"""The SQLite store beside huey and django-post-office, all equally durable."""

from functools import partial

from benchmarks.harness import peers
from benchmarks.harness.remote import Remote
from benchmarks.harness.report import number
from benchmarks.harness.sink import FAST, SLOW
from benchmarks.harness.stores import sqlite_file
from benchmarks.harness.trials import cloudmail, send_and_drain
from benchmarks.harness.turns import take_turns

_POST_OFFICE = "django-post-office"
# It reconnects for every batch, so its default of 100 is far from its best on the slow sink.
_POST_OFFICE_BATCH = 1000


def fast_sink(plan, report):
    results = _drains(plan, report, FAST)
    ours, theirs = results["cloudmail"]["send_time"], results[_POST_OFFICE]["send_time"]
    times = f"{number(ours)} ms", f"{_POST_OFFICE}: {number(theirs)} ms"
    report.ratio("SQLite `send()`, fully durable", *times, theirs / ours)
    report.send_costs("SQLite `send()`", results)


def slow_sink(plan, report):
    _drains(plan, report, SLOW)
    ceiling = SLOW.threads / SLOW.mail_delay
    report.note(f"With {SLOW.threads} threads, the slow sink lets no contender pass {ceiling:.0f} mails a second.")


def _drains(plan, report, pace):
    def trial(contender):
        with sqlite_file() as file:
            return send_and_drain(partial(contender, file), plan.sqlite_mails, pace)

    contenders = {"cloudmail": _cloudmail, "huey": _huey, _POST_OFFICE: _post_office}
    results = take_turns(plan.runs, {name: partial(trial, each) for name, each in contenders.items()})
    ours = results["cloudmail"]["rate"]
    theirs, peer = max((results[name]["rate"], name) for name in ("huey", _POST_OFFICE))
    rates = f"{number(ours)}/s", f"{peer}: {number(theirs)}/s"
    report.ratio(f"SQLite drain, {pace.name}", *rates, ours / theirs)
    report.drain_costs(f"SQLite drain of {plan.sqlite_mails:,}, {pace.name}, {pace.threads} threads", results)
    report.note(
        f"On SQLite, cloudmail, huey and {_POST_OFFICE} all run with WAL and `synchronous=FULL`. "
        f"{_POST_OFFICE} takes batches of {_POST_OFFICE_BATCH:,}, and records a batch only when all of it is sent."
    )
    return results


def _cloudmail(file):
    return cloudmail(f"sqlite:///{file}")


def _huey(file):
    return Remote("benchmarks.contenders.with_huey:Huey", peers.python(), file=file)


def _post_office(file):
    factory = "benchmarks.contenders.with_post_office:PostOffice"
    return Remote(factory, peers.python(), file=file, batch_size=_POST_OFFICE_BATCH)
