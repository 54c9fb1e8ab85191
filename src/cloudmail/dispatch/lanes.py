"""The mail that waits for a thread, by priority."""

from collections import deque
from collections.abc import Iterator
from itertools import chain

from cloudmail.dispatch.held import Held
from cloudmail.mail.stored import PRIORITIES, Priority

_STREAK = 9


class Lanes:
    """A higher lane goes first, but lets every tenth start go to the lanes below it."""

    def __init__(self) -> None:
        self.of: dict[Priority, deque[Held]] = {priority: deque() for priority in PRIORITIES}
        self._streaks = dict.fromkeys(PRIORITIES, 0)

    def __len__(self) -> int:
        return sum(map(len, self.of.values()))

    def __iter__(self) -> Iterator[Held]:
        return chain.from_iterable(self.of.values())

    def whose_turn(self) -> deque[Held] | None:
        waiting = [priority for priority in PRIORITIES if self.of[priority]]
        if not waiting:
            return None
        return self.of[next((priority for priority in waiting if self._streaks[priority] < _STREAK), waiting[-1])]

    def take(self, held: Held) -> None:
        rank = PRIORITIES.index(priority := held.header.priority)
        self.of[priority].remove(held)
        passed_someone = any(self.of[lower] for lower in PRIORITIES[rank + 1 :])
        self._streaks[priority] = self._streaks[priority] + 1 if passed_someone else 0
        for higher in PRIORITIES[:rank]:
            self._streaks[higher] = 0

    def take_all(self) -> list[Held]:
        taken = list(self)
        for lane in self.of.values():
            lane.clear()
        return taken
