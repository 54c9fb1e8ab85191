"""The Azure store beside Celery on Azure queues, each run on a fresh Azurite."""

from functools import partial

from benchmarks.harness import peers
from benchmarks.harness.remote import Remote
from benchmarks.harness.report import number
from benchmarks.harness.sink import FAST, SLOW
from benchmarks.harness.stores import new_queue
from benchmarks.harness.trials import cloudmail, send_and_drain
from benchmarks.harness.turns import take_turns
from tests.support.azurite import API_VERSION, Azurite

_BARE, _LEDGER, _CELERY = "cloudmail, `ledger=False`", "cloudmail", "Celery"


def fast_sink(plan, report):
    results = _drains(plan, report, FAST)
    ours, celery = results[_LEDGER], results[_CELERY]
    times = f"{number(ours['send_time'])} ms", f"Celery's `delay()`: {number(celery['send_time'])} ms"
    report.ratio("Azure `send()`", *times, celery["send_time"] / ours["send_time"])
    report.requests("Azure `send()`: requests", ours["send_requests"], f"Celery: {celery['send_requests']:.2f}")
    report.send_costs("Azure `send()`", results)


def slow_sink(plan, report):
    _drains(plan, report, SLOW)


def _drains(plan, report, pace):
    def trial(contender, azurite):
        return send_and_drain(partial(contender, azurite, new_queue()), plan.azure_mails, pace)

    contenders = {
        _BARE: partial(_cloudmail, ledger=False),
        _LEDGER: partial(_cloudmail, ledger=True),
        _CELERY: celery_on,
    }
    results = take_turns(plan.runs, {name: partial(trial, each) for name, each in contenders.items()}, Azurite)
    celery = results[_CELERY]
    for name, mode in ((_BARE, "`ledger=False`"), (_LEDGER, "with the ledger")):
        ours, work = results[name], f"Azure drain, {mode}, {pace.name}"
        rates = f"{number(ours['rate'])}/s", f"Celery: {number(celery['rate'])}/s"
        report.ratio(work, *rates, ours["rate"] / celery["rate"])
        theirs = f"Celery: {celery['requests']:.2f}"
        report.requests(f"{work}: requests a mail, `send()` included", ours["requests"], theirs)
    report.drain_costs(f"Azure drain of {plan.azure_mails}, {pace.name}, {pace.threads} threads", results)
    return results


def _cloudmail(azurite, queue, ledger):
    return cloudmail(azurite.connection_string, queue, ledger)


def celery_on(azurite, queue):
    account = {"endpoint": azurite.endpoints["queue"], "key": azurite.key, "api_version": API_VERSION}
    return Remote("benchmarks.contenders.with_celery:Celery", peers.python(), queue=queue, **account)
