"""Taking turns, so that a change in the machine's speed falls on every contender alike."""

import statistics
import sys
from collections import defaultdict
from contextlib import nullcontext


class Runs:
    """One contender's figures from every run. Indexing gives a figure's median."""

    def __init__(self):
        self.values = defaultdict(list)

    def __getitem__(self, figure):
        return statistics.median(self.values[figure])


def take_turns(runs, trials, server=None):
    """Run each of `trials`, a dict of functions that return figures, with another going first in each run.

    With `server`, each run starts a fresh one, and gives it to all its trials.
    """
    names = list(trials)
    results = {name: Runs() for name in names}
    for run in range(runs):
        first = run % len(names)
        with (server or nullcontext)() as started:
            for name in names[first:] + names[:first]:
                figures = trials[name](started) if server else trials[name]()
                for figure, value in figures.items():
                    results[name].values[figure].append(value)
                summary = ", ".join(f"{figure} {value:.4g}" for figure, value in figures.items())
                print(f"  run {run + 1}, {name}: {summary}", file=sys.stderr)
    return results
