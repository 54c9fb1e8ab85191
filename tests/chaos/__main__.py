"""Strike each store with each fault, print what became of the mail, and exit with 1 if a promise was broken."""

import argparse
import os
import random
import sys
import time
from contextlib import nullcontext

from tests.chaos.plan import BARE_AZURE, EVERY_STORE, FAULTS, run
from tests.support import isolation
from tests.support.azurite import any_azurite
from tests.support.postgres import Postgres

COLUMNS = {
    "Fault": 13,
    "Store": 15,
    "What struck": 28,
    "Sent": 4,
    "Lost": 4,
    "Duplicated": 10,
    "Allowed": 7,
    "Wrongly failed": 14,
}
SERVERS = {"azure": any_azurite, BARE_AZURE: any_azurite, "postgres": Postgres, "sqlite": nullcontext}


def print_row(*cells):
    padded = (f"{cell:{width}}" for cell, width in zip(cells, COLUMNS.values(), strict=True))
    print(f"| {' | '.join(padded)} |", flush=True)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--fault", action="append", choices=[fault.name for fault in FAULTS], help="only these")
    parser.add_argument("--store", action="append", choices=[*EVERY_STORE, BARE_AZURE], help="only these")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--quick", action="store_true", help="strike only once or twice, as the tests do")
    return parser.parse_args()


def isolate():
    isolation.confine_to_loopback()
    for name in filter(isolation.is_ambient, list(os.environ)):
        del os.environ[name]
    os.environ.update(isolation.SAFE_SETTINGS)


def main():
    arguments, began_at, breaches = parse_arguments(), time.monotonic(), []
    isolate()
    print(f"Seed {arguments.seed}\n")
    print_row(*COLUMNS)
    print_row(*("-" * width for width in COLUMNS.values()))
    for fault in FAULTS:
        for store in fault.stores:
            if fault.name not in (arguments.fault or [fault.name]) or store not in (arguments.store or [store]):
                continue
            try:
                with SERVERS[store]() as server:
                    tally = run(fault, store, server, seed=arguments.seed, quick=arguments.quick)
            except AssertionError as stall:
                breaches.append(f"{fault.name} on {store}: {stall}")
                continue
            counts = tally.sent, tally.lost, tally.duplicated, tally.allowed, tally.failed
            print_row(fault.name, store, tally.faults, *counts)
            breaches += [f"{fault.name} on {store}: {breach}" for breach in tally.breaches]
    print("", *breaches or ["Every bound held."], f"It took {time.monotonic() - began_at:.0f} s.", sep="\n")
    return 1 if breaches else 0


if __name__ == "__main__":
    sys.exit(main())
