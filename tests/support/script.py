"""Telling a server how to misbehave.

An action is a reply, `DROP`, or a function of the event that returns one of those. A function may take its time, and
returns None to let the server answer as usual.
"""

import math
import threading
import time
from dataclasses import dataclass

from tests.support.waiting import wait_until

DROP = object()
"""Cut the line instead of answering."""


def delay(seconds, then=None):
    """An action that answers late."""

    def action(_event):
        time.sleep(seconds)
        return then

    return action


class Gate:
    """An action that holds every caller until `open()`, or until its `with` block ends."""

    def __init__(self, then=None):
        self.arrivals = []
        self._then = then
        self._opened = threading.Event()

    def __call__(self, event):
        self.arrivals.append(event)
        self._opened.wait()
        return self._then

    def wait_for_arrival(self, count=1, timeout=20):
        wait_until(lambda: len(self.arrivals) >= count, timeout, what=f"{count} at the gate")

    def open(self):
        self._opened.set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.open()


@dataclass
class Rule:
    action: object
    when: object
    times: float
    hits: int = 0

    def cancel(self):
        self.times = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cancel()


class Script:
    """Rules in the order given. The first that matches an event, and is not used up, decides."""

    def __init__(self):
        self._rules = []
        self._lock = threading.Lock()

    def add(self, action, when=None, times=None):
        rule = Rule(action, when, math.inf if times is None else times)
        self._rules.append(rule)
        return rule

    def clear(self):
        self._rules = []

    def play(self, event):
        action = self._choose(event)
        return action(event) if callable(action) else action

    def _choose(self, event):
        with self._lock:
            for rule in self._rules:
                if rule.hits < rule.times and (rule.when is None or rule.when(event)):
                    rule.hits += 1
                    return rule.action
        return None
