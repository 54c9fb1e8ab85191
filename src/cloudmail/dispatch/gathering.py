"""Which of the waiting mails go together in a provider's batch. The scheduler's lock guards it."""

import math
from collections.abc import Callable, Mapping

from cloudmail.dispatch.attempt import Attempt, Task
from cloudmail.dispatch.gates import Gates
from cloudmail.dispatch.lanes import Lanes
from cloudmail.dispatch.leased import LeasedMail
from cloudmail.dispatch.options import Options
from cloudmail.dispatch.route import Route
from cloudmail.dispatch.router import Router
from cloudmail.model.header import PRIORITIES, Priority

_WAIT_TO_FILL = 0.5
_MOST_BYTES = 4_000_000


class Gatherer:
    def __init__(
        self, options: Options, router: Router, gates: Gates, lanes: Lanes, running: Mapping[str, Attempt]
    ) -> None:
        self._options = options
        self._router = router
        self._gates = gates
        self._lanes = lanes
        self._running = running
        self._more_comes_until = dict.fromkeys(PRIORITIES, 0.0)
        sizes = (route.profile.batching.size for route in router.routes if route.profile.batching)
        # `--rate` counts mails, so a larger batch would hold all other mail back for over a second.
        self._size = min(max(sizes, default=0), math.ceil(options.rate or 10**6))

    def received(self, priority: Priority, now: float, *, expects_more: bool) -> None:
        self._more_comes_until[priority] = now + _WAIT_TO_FILL if expects_more else 0

    def is_for_a_batch(self, mail: LeasedMail) -> bool:
        return bool(self._size) and (mail.may_join_a_batch or mail.header.progress.batch is not None)

    def wanted(self, priority: Priority) -> int | None:
        """Ask for a whole batch more while the lane holds such mail. None if it does not."""
        lane = self._lanes.of[priority]
        if not (lane and self.is_for_a_batch(lane[-1])):
            return None
        return self._size if len(lane) < self._size else 0

    def wait_to_fill(self, priority: Priority, now: float) -> float:
        """Return for how long it is worth waiting for the mail that the store still has."""
        return max(self._more_comes_until[priority] - now, 0) if len(self._lanes.of[priority]) < self._size else 0

    def has_a_free_thread(self) -> bool:
        """Half the threads are kept for other mail."""
        busy = sum(attempt.task in (Task.SEND_BATCH, Task.REPEAT_BATCH) for attempt in self._running.values())
        return busy < max(self._options.threads // 2, 1)

    def to_send_with(self, mail: LeasedMail, route: Route) -> list[LeasedMail]:
        def fits(other: LeasedMail) -> bool:
            return other.may_join_a_batch and route.position not in other.round.tried and self._gates.admits(other)

        return self._pick(mail, fits, min(self._size, self._router.room_in_a_batch(route, mail)), _MOST_BYTES)

    def marked_like(self, mail: LeasedMail) -> list[LeasedMail]:
        return self._pick(mail, lambda other: other.header.progress.batch == mail.header.progress.batch)

    def _pick(
        self, mail: LeasedMail, fits: Callable[[LeasedMail], bool], room: float = math.inf, most_bytes: float = math.inf
    ) -> list[LeasedMail]:
        chosen, size = {mail.header.id: mail}, mail.header.size
        for other in self._lanes.of[mail.header.priority]:
            if len(chosen) >= room or size > most_bytes:
                break
            if other.header.id not in chosen and other.header.id not in self._running and fits(other):
                chosen[other.header.id], size = other, size + other.header.size
        return list(chosen.values())[1:]
