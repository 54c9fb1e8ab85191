"""The PostgreSQL store beside Procrastinate, and with more dispatchers."""

from functools import partial

import psycopg

from benchmarks.harness.report import number
from benchmarks.harness.sink import FAST, SLOW
from benchmarks.harness.trials import cloudmail, fill_and_drain, procrastinate, send_and_drain
from benchmarks.harness.turns import take_turns
from tests.support.postgres import Postgres

_PACE = SLOW._replace(threads=8)
_DISPATCHERS = {"1 dispatcher": 1, "2 dispatchers": 2, "4 dispatchers": 4}


def fast_sink(plan, report):
    report.send_costs("PostgreSQL `send()`", _beside_procrastinate(plan, report, FAST))


def slow_sink(plan, report):
    _beside_procrastinate(plan, report, SLOW)


def more_dispatchers(plan, report):
    def trial(dispatchers):
        with postgres.database() as url:
            return fill_and_drain(partial(cloudmail, url), plan.postgres_mails, _PACE, dispatchers)

    with Postgres(durable=True) as postgres:
        results = take_turns(plan.runs, {name: partial(trial, count) for name, count in _DISPATCHERS.items()})
        with psycopg.connect(postgres.url()) as connection:
            version = connection.info.parameter_status("server_version").split()[0]
    one, two, four = (runs["rate"] for runs in results.values())
    rates = f"{number(four)}/s (2 dispatchers: {number(two)}/s)", f"1 dispatcher: {number(one)}/s"
    report.ratio("PostgreSQL drain, 4 dispatchers, slow sink", *rates, four / one)
    report.drain_costs(f"PostgreSQL drain of {plan.postgres_mails:,}, slow sink, {_PACE.threads} threads each", results)
    report.note(f"PostgreSQL {version} runs with `fsync` on. Peak memory is that of the largest dispatcher.")


def _beside_procrastinate(plan, report, pace):
    def trial(contender):
        with postgres.database() as url:
            return send_and_drain(partial(contender, url), plan.postgres_mails, pace)

    contenders = {"cloudmail": cloudmail, "Procrastinate": procrastinate}
    with Postgres(durable=True) as postgres:
        results = take_turns(plan.runs, {name: partial(trial, each) for name, each in contenders.items()})
    ours, theirs = (runs["rate"] for runs in results.values())
    rates = f"{number(ours)}/s", f"Procrastinate: {number(theirs)}/s"
    report.ratio(f"PostgreSQL drain, {pace.name}", *rates, ours / theirs)
    report.drain_costs(f"PostgreSQL drain of {plan.postgres_mails:,}, {pace.name}, {pace.threads} threads", results)
    return results
