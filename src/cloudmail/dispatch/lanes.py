"""The mail that waits for a thread, by priority."""

from collections import deque
from collections.abc import Callable, Iterator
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

    def next_in_turn(self) -> LeasedMail:
        waiting = [priority for priority in PRIORITIES if self.of[priority]]
        return self.of[next((priority for priority in waiting if self._streaks[priority] < _STREAK), waiting[-1])][0]

    def best_probe(self, rank: Callable[[LeasedMail], int]) -> LeasedMail:
        """Pick urgent mail, or else by rank the one that met the outage longest ago, so no bad mail always probes."""
        return min(self, key=lambda mail: (not mail.is_urgent, rank(mail), mail.header.progress.unavailable_at or 0))

    def take(self, mail: LeasedMail) -> None:
        rank = PRIORITIES.index(priority := mail.header.priority)
        self.of[priority].remove(mail)
        passed_someone = any(self.of[lower] for lower in PRIORITIES[rank + 1 :])
        self._streaks[priority] = self._streaks[priority] + 1 if passed_someone else 0
        for higher in PRIORITIES[:rank]:
            self._streaks[higher] = 0

    def take_all(self) -> list[LeasedMail]:
        taken = list(self)
        for lane in self.of.values():
            lane.clear()
        return taken
