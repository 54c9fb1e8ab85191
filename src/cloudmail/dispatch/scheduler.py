"""Which held mail starts next. Mail waits here, where urgent mail can pass it, and never inside a thread."""

import math
import threading
import time
from collections import deque
from collections.abc import Sequence

from cloudmail.dispatch import policy
from cloudmail.dispatch.lanes import Lanes
from cloudmail.dispatch.leased import Attempt, LeasedMail
from cloudmail.dispatch.options import Options
from cloudmail.dispatch.router import SHORT_WAIT, Router
from cloudmail.model.header import Priority

MEMORY_BUDGET = 96 * 1024 * 1024
"""Of mail in flight, by its inflated size. Loading and relaying a mail takes up to about five times that."""

_LOOK_AHEAD = 2.0
_SEARCH_DEPTH = 128  # How far into the queue probes look for the end of a run of bad mails.


class Scheduler:
    def __init__(self, options: Options, routes: Router) -> None:
        self.wants_mail = threading.Event()
        """Set when it may be worth receiving more."""
        self._options = options
        self._routes = routes
        self._changed = threading.Condition()
        self._lanes = Lanes()
        self._running: dict[str, Attempt] = {}
        self._waiting_on_same_id: list[LeasedMail] = []
        self._bytes = 0
        self._is_one_alone = False
        self._next_start = 0.0
        self._probes = 0
        self._has_probed = False
        self._finishes: deque[float] = deque(maxlen=2 * options.batch_size)
        self._is_closed = False

    def add(self, mails: Sequence[LeasedMail]) -> None:
        with self._changed:
            for held in mails:
                self._lanes.of[held.header.priority].append(held)
            self._changed.notify()

    def take(self) -> Attempt | None:
        """Block until a mail may start. None once the scheduler is closed."""
        with self._changed:
            while not self._is_closed:
                found = self._next()
                if isinstance(found, Attempt):
                    if self._lanes:
                        self._changed.notify()
                    return found
                self._changed.wait(None if found == math.inf else found)
            return None

    def done(self, job: Attempt) -> None:
        """A mail that goes again returns to the front of its lane. The caller's next `take` wakes the others."""
        with self._changed:
            header = job.held.header
            del self._running[header.id]
            self._bytes -= header.size if job.needs_memory else 0
            self._is_one_alone = self._is_one_alone and not job.is_alone
            self._finishes.append(time.monotonic())
            for held in (*self._waiting_on_same_id, *([job.held] if job.goes_again else [])):
                self._lanes.of[held.header.priority].appendleft(held)
            self._waiting_on_same_id.clear()
            if job.goes_again or len(self._lanes.of[header.priority]) <= self._options.batch_size:
                self.wants_mail.set()

    def relay_is_free(self) -> None:
        with self._changed:
            if self._lanes and len(self._running) < self._options.threads:
                self._changed.notify()

    def wanted(self, priority: Priority) -> int:
        """Enough for the idle threads and the next two seconds' work. What is held cannot go to another process."""
        options = self._options
        with self._changed:
            in_lane = len(self._lanes.of[priority])
            if self._routes.are_all_paused:
                if self._routes.is_searching:
                    return options.batch_size if in_lane < _SEARCH_DEPTH else 0
                return 0 if in_lane or self._routes.wait() > 1 else options.batch_size
            while self._finishes and self._finishes[0] < time.monotonic() - _LOOK_AHEAD:
                self._finishes.popleft()
            depth = max(1, len(self._finishes))
            slots = min(options.threads, self._routes.capacity, (options.rate or math.inf) * _LOOK_AHEAD)
            idle = int(slots) - len(self._running) - len(self._lanes)
            return min(options.batch_size, max(idle, depth - in_lane if in_lane <= depth // 2 else 0))

    def holdings(self) -> tuple[list[Attempt], list[LeasedMail]]:
        """What is running, and what waits."""
        with self._changed:
            return list(self._running.values()), [*self._lanes, *self._waiting_on_same_id]

    @property
    def is_empty(self) -> bool:
        with self._changed:
            return not self._running and not self._lanes

    def evict(self) -> list[LeasedMail]:
        with self._changed:
            return self._lanes.take_all()

    def surplus(self) -> list[LeasedMail]:
        """In a long pause, all that waits. A search gives it up once for each probe, and then looks further on."""
        with self._changed:
            if not SHORT_WAIT < self._routes.wait() < math.inf:
                return []
            if self._routes.is_searching and (self._lanes.has_untried or not self._has_probed):
                return []
            self._has_probed = False
            return self._lanes.take_all()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self.wants_mail.set()

    def _next(self) -> Attempt | float:
        """A job, or how long to wait at most before asking again."""
        while (lane := self._lanes.whose_turn()) and not self._is_one_alone:
            is_probe = self._routes.are_all_paused and not lane[0].tried
            if is_probe and self._lanes.has_untried:
                self._routes.hurry()
            held = self._lanes.probe(self._probes) if is_probe else lane[0]
            header = held.header
            if header.id in self._running:  # It came back while its first lease was lapsed. Let that one end first.
                self._lanes.of[header.priority].remove(held)
                self._waiting_on_same_id.append(held)
                continue
            if policy.without_a_relay(header, time.time()):
                return self._start(Attempt(held, None, needs_memory=False))
            is_alone = policy.must_go_alone(header.progress)
            if (is_alone and self._running) or (self._bytes and self._bytes + header.size > MEMORY_BUDGET):
                break
            now = time.monotonic()
            if now < self._next_start:
                return self._next_start - now
            call = self._routes.begin(held.tried, header.progress.attempts)
            if call is None:
                return min(self._routes.wait() or 1, 1)
            self._probes = self._probes + 1 if call.is_probe else 0
            self._has_probed = call.is_probe
            self._next_start = now + 1 / self._options.rate if self._options.rate else 0
            return self._start(Attempt(held, call, is_alone=is_alone))
        return math.inf

    def _start(self, job: Attempt) -> Attempt:
        header = job.held.header
        self._lanes.take(job.held)
        self._running[header.id] = job
        self._bytes += header.size if job.needs_memory else 0
        self._is_one_alone = job.is_alone
        if not self._lanes.of[header.priority]:
            self.wants_mail.set()
        return job
