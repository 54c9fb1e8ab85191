"""More dispatchers on one PostgreSQL."""

from functools import partial

import psycopg

from benchmarks.harness.report import number
from benchmarks.harness.sink import SLOW
from benchmarks.harness.trials import cloudmail, fill_and_drain
from benchmarks.harness.turns import take_turns
from tests.support.postgres import Postgres

_PACE = SLOW._replace(threads=8)
_DISPATCHERS = {"1 dispatcher": 1, "2 dispatchers": 2, "4 dispatchers": 4}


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
    report.ratio("PostgreSQL drain, 4 dispatchers, slow sink", *rates, four / one, at_least=3)
    report.drain_costs(f"PostgreSQL drain of {plan.postgres_mails:,}, slow sink, {_PACE.threads} threads each", results)
    report.note(f"PostgreSQL {version} runs with `fsync` on. Peak memory is that of the largest dispatcher.")
