"""The mail that waits for a thread, by priority."""

import random
from collections import deque
from collections.abc import Iterator
from itertools import chain

from cloudmail.dispatch.leased import LeasedMail
from cloudmail.model.header import PRIORITIES, Priority

_STREAK = 9


class Lanes:
    """A higher lane goes first, but lets every tenth start go to the lanes below it."""

    def __init__(self) -> None:
        self.of: dict[Priority, deque[LeasedMail]] = {priority: deque() for priority in PRIORITIES}
        self._streaks = dict.fromkeys(PRIORITIES, 0)

    def __len__(self) -> int:
        return sum(map(len, self.of.values()))

    def __iter__(self) -> Iterator[LeasedMail]:
        return chain.from_iterable(self.of.values())

    @property
    def has_untried(self) -> bool:
        return any(not held.has_failed for held in self)

    def whose_turn(self) -> deque[LeasedMail] | None:
        waiting = [priority for priority in PRIORITIES if self.of[priority]]
        if not waiting:
            return None
        return self.of[next((priority for priority in waiting if self._streaks[priority] < _STREAK), waiting[-1])]

    def probe(self, number: int) -> LeasedMail:
        """The mail for a paused relay's next probe. No order of good and bad mail can keep a good one from its turn.

        Bad mail comes in runs, so the first choice is the newest that has never failed. But a relay may also turn
        every mail down once, so one that has failed gets the next probe, and the third is left to chance.
        """
        untried = [held for held in self if not held.has_failed]
        tried = [held for held in self if held.has_failed]
        if untried and number % 3 == 0:
            return max(untried, key=_urgent_and_new)
        pool = (tried or untried) if number % 3 == 1 else (untried or tried)
        lane = random.choice([*{held.header.priority for held in pool}])
        return random.choice([held for held in pool if held.header.priority == lane])

    def take(self, held: LeasedMail) -> None:
        rank = PRIORITIES.index(priority := held.header.priority)
        self.of[priority].remove(held)
        passed_someone = any(self.of[lower] for lower in PRIORITIES[rank + 1 :])
        self._streaks[priority] = self._streaks[priority] + 1 if passed_someone else 0
        for higher in PRIORITIES[:rank]:
            self._streaks[higher] = 0

    def take_all(self) -> list[LeasedMail]:
        taken = list(self)
        for lane in self.of.values():
            lane.clear()
        return taken


def _urgent_and_new(held: LeasedMail) -> tuple[int, float]:
    return -PRIORITIES.index(held.header.priority), held.header.due_at
