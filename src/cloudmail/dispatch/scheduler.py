"""Which leased mail starts next. Mail waits here, where urgent mail can pass it, and never inside a thread."""

import math
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import AbstractContextManager

from cloudmail.dispatch import policy
from cloudmail.dispatch.attempt import Attempt, Task
from cloudmail.dispatch.clock import Clock
from cloudmail.dispatch.gates import Gates
from cloudmail.dispatch.gathering import Gatherer
from cloudmail.dispatch.lanes import Lanes
from cloudmail.dispatch.leased import LeasedMail
from cloudmail.dispatch.options import Options
from cloudmail.dispatch.router import Call, Choice, Router
from cloudmail.dispatch.shutdown import Shutdown
from cloudmail.model.header import Priority

MEMORY_BUDGET = 96 * 1024 * 1024
"""Of mail in flight, by its inflated size. Loading and relaying a mail takes up to about five times that."""

_LOOK_AHEAD = 2.0
_LONGEST_SLEEP = 1.0


class Scheduler:
    """Hands mail to the worker threads as gates, relays, the rate and memory allow. One lock guards its state."""

    def __init__(self, options: Options, router: Router, gates: Gates, shutdown: Shutdown, clock: Clock) -> None:
        self.wants_mail = threading.Event()
        """Set when it may be worth receiving more."""
        self._options = options
        self._router = router
        self._gates = gates
        self._shutdown = shutdown
        self._clock = clock
        self._changed = threading.Condition()
        self._lanes = Lanes()
        self._running: dict[str, Attempt] = {}
        self._busy_threads = self._idle_threads = 0
        self._batches_in_hand: set[str] = set()
        """The keys of those that a thread is checking or repeating."""
        self._waiting_on_same_id: list[LeasedMail] = []
        self._gatherer = Gatherer(options, router, gates, self._lanes, self._running)
        self._memory = 0
        self._is_one_alone = False
        self._next_start = 0.0
        self._last_call: Call | None = None
        self._finishes: deque[float] = deque(maxlen=2 * options.batch_size)

    def add(self, priority: Priority, mails: Sequence[LeasedMail], *, expects_more: bool) -> None:
        """Take what one receive has brought."""
        with self._changed:
            for mail in mails:
                self._lanes.of[mail.header.priority].append(mail)
            self._gatherer.received(priority, self._clock.monotonic(), expects_more=expects_more and bool(mails))
            if self._lanes:
                self._changed.notify()

    def take(self) -> Attempt | None:
        """Block until a mail may start. None once the shutdown has begun."""
        with self._changed:
            while not self._shutdown.has_begun:
                found = self.poll()
                if isinstance(found, Attempt):
                    if self._lanes:
                        self._changed.notify()
                    return found
                self._idle_threads += 1
                self._changed.wait(None if found == math.inf else found)
                self._idle_threads -= 1
            return None

    def take_successor(self) -> Attempt | None:
        """Start the next mail for a thread that has yet to record its last, if it is a campaign's and may start now."""
        with self._changed:
            if self._shutdown.has_begun or not self._lanes or self._candidate().header.campaign is None:
                return None
            found = self.poll()
            return found if isinstance(found, Attempt) else None

    def poll(self) -> Attempt | float:
        """Start the next mail, or return how long to wait at most before asking again."""
        with self._changed:
            while self._lanes and not self._is_one_alone:
                if not self._gates.is_fresh:
                    self.wants_mail.set()
                    return _LONGEST_SLEEP
                mail = self._candidate()
                if mail.header.id not in self._running and mail.header.progress.batch not in self._batches_in_hand:
                    return self._try_to_start(mail)
                # It came back while its first lease was lapsed. Let that one end first.
                self._lanes.of[mail.header.priority].remove(mail)
                self._waiting_on_same_id.append(mail)
            return math.inf

    def done(self, attempt: Attempt) -> None:
        """End the attempt. A mail that goes again returns to the front. The caller's next `take` wakes the others."""
        with self._changed:
            header = attempt.mail.header
            group = [attempt, *attempt.companions]
            for each in group:
                del self._running[each.mail.header.id]
            self._busy_threads -= 1
            self._batches_in_hand.discard(attempt.batch_in_hand or "")
            if attempt.call is not None and attempt.call is self._last_call:  # It was not made, so it uses no turn.
                self._next_start = 0
            self._memory -= attempt.memory
            self._is_one_alone = self._is_one_alone and not attempt.is_alone
            self._finishes.append(self._clock.monotonic())
            for mail in (*self._waiting_on_same_id, *(each.mail for each in reversed(group) if each.goes_again)):
                self._lanes.of[mail.header.priority].appendleft(mail)
            self._waiting_on_same_id.clear()
            if attempt.successor:  # Its thread calls no `take`.
                self.look_again()
            if (
                attempt.goes_again
                or attempt.companions
                or len(self._lanes.of[header.priority]) <= self._options.batch_size
            ):
                self.wants_mail.set()

    def look_again(self) -> None:
        """Wake a thread, since what held mail back may have changed."""
        with self._changed:
            if self._lanes and self._idle_threads:
                self._changed.notify()

    def frozen(self) -> AbstractContextManager[object]:
        """Start no mail during the block."""
        return self._changed

    def is_held_back(self, priority: Priority) -> bool:
        """Tell whether this priority is paused or over a quota. Such mail stays in the store, and costs nothing."""
        return priority in self._gates.controls.pauses or self._router.is_over_quota(priority)

    def wake_all(self) -> None:
        """Let every waiting thread see that the shutdown has begun."""
        with self._changed:
            self._changed.notify_all()
        self.wants_mail.set()

    def wanted(self, priority: Priority) -> int:
        """Ask for enough for the idle threads and the next two seconds. What is held cannot go to another process."""
        options, router = self._options, self._router
        with self._changed:
            in_lane = len(self._lanes.of[priority])
            if router.are_all_unavailable:
                if priority == "high" and router.takes_urgent_mail:
                    return options.batch_size - in_lane
                return 0 if in_lane or router.wait() > _LONGEST_SLEEP else options.batch_size
            if (for_a_batch := self._gatherer.wanted(priority)) is not None:
                return for_a_batch
            while self._finishes and self._finishes[0] < self._clock.monotonic() - _LOOK_AHEAD:
                self._finishes.popleft()
            depth = max(1, len(self._finishes))
            slots = min(options.threads, router.capacity, (options.rate or math.inf) * _LOOK_AHEAD)
            idle = int(slots) - self._busy_threads - len(self._lanes)
            return min(options.batch_size, max(idle, depth - in_lane if in_lane <= depth // 2 else 0))

    def running(self) -> list[Attempt]:
        with self._changed:
            return list(self._running.values())

    def waiting(self) -> list[LeasedMail]:
        with self._changed:
            return [*self._lanes, *self._waiting_on_same_id]

    @property
    def is_empty(self) -> bool:
        with self._changed:
            return not self._running and not self._lanes

    def evict(self) -> list[LeasedMail]:
        """Take out all that waits in the lanes."""
        with self._changed:
            return self._lanes.take_all()

    def _candidate(self) -> LeasedMail:
        if self._router.are_all_unavailable:
            return self._lanes.best_probe(
                self._router.rank_as_a_probe if self._router.has_refused_domains else lambda _: 0
            )
        in_turn = self._lanes.next_in_turn()
        if self._gatherer.is_for_a_batch(in_turn) and self._wait_for_a_batch(in_turn):
            return next(iter(self._lanes))  # Its turn must not hold up the lanes above it.
        if not in_turn.is_first_try and self._router.is_probing_a_suspect:  # Repeats may wait for that probe.
            return next((mail for mail in self._lanes if mail.is_first_try), in_turn)
        return in_turn

    def _try_to_start(self, mail: LeasedMail) -> Attempt | float:
        header = mail.header
        if header.progress.batch is not None:
            return self._try_to_end_batch(mail, header.progress.batch)
        if self._gates.needs_screening(mail) or (mail.recipients is None and self._router.has_refused_domains):
            return self._start(Attempt(mail, task=Task.SCREEN))
        is_called = not self._gates.controls.is_paused(header) and not policy.without_a_relay(
            header, self._clock.time()
        )
        choice = self._router.choose(mail) if is_called else None
        if not isinstance(choice, Choice):
            return self._without_a_call(mail, choice)
        if not (choice.route.profile.batching and mail.may_join_a_batch):
            return self._try_to_call(mail, choice, Task.SEND, [])
        if wait := self._wait_for_a_batch(mail):
            return wait
        return self._try_to_call(mail, choice, Task.SEND_BATCH, self._gatherer.to_send_with(mail, choice.route))

    def _try_to_end_batch(self, mail: LeasedMail, key: str) -> Attempt | float:
        """Repeat the mail's batch whatever the gates say. They count again only if the mail must fail over."""
        if wait := self._wait_for_a_batch(mail):
            return wait
        if mail.checked_batch != key:
            return self._start(Attempt(mail, task=Task.CHECK_BATCH), self._gatherer.marked_like(mail))
        own = self._router.route_of_batch(key)
        if own is None:  # Another account would not know it for a repeat.
            return self._start(Attempt(mail, task=Task.SCREEN if self._gates.needs_screening(mail) else Task.SEND))
        choice = self._router.choose_for_repeat(mail, own)
        if not isinstance(choice, Choice):
            return self._without_a_call(mail, choice)
        if choice.route is own:
            checked = [other for other in self._gatherer.marked_like(mail) if other.checked_batch == key]
            return self._try_to_call(mail, choice, Task.REPEAT_BATCH, checked)
        if self._gates.needs_screening(mail):
            return self._start(Attempt(mail, task=Task.SCREEN))
        if self._gates.controls.is_paused(mail.header):
            return self._start(Attempt(mail))
        return self._try_to_call(mail, choice, Task.SEND, [])

    def _wait_for_a_batch(self, mail: LeasedMail) -> float:
        if wait := self._gatherer.wait_to_fill(mail.header.priority, self._clock.monotonic()):
            self.wants_mail.set()
            return wait
        return 0 if self._gatherer.has_a_free_thread() else math.inf

    def _without_a_call(self, mail: LeasedMail, wait: float | None) -> Attempt | float:
        if wait is None:
            return self._start(Attempt(mail))
        if self._router.wants_tokens:
            self.wants_mail.set()
        return min(wait, _LONGEST_SLEEP)

    def _try_to_call(
        self, mail: LeasedMail, choice: Choice, task: Task, companions: list[LeasedMail]
    ) -> Attempt | float:
        header = mail.header
        is_alone = task is Task.SEND and policy.must_go_alone(header.progress)
        if (is_alone and self._running) or (self._memory and self._memory + header.size > MEMORY_BUDGET):
            return math.inf
        now = self._clock.monotonic()
        if now < self._next_start:
            return self._next_start - now
        mails = 0 if task is Task.REPEAT_BATCH else 1 + len(companions)  # A repeat sends nothing more.
        self._next_start = now + max(mails, 1) / self._options.rate if self._options.rate else 0
        self._last_call = self._router.begin(choice, mail, mails)
        return self._start(Attempt(mail, self._last_call, task, is_alone=is_alone), companions)

    def _start(self, attempt: Attempt, companions: Sequence[LeasedMail] = ()) -> Attempt:
        header = attempt.mail.header
        self._lanes.take(attempt.mail)
        self._running[header.id] = attempt
        for mail in companions:
            self._lanes.of[header.priority].remove(mail)
            self._running[mail.header.id] = companion = Attempt(mail)
            attempt.companions.append(companion)
            attempt.memory += mail.header.size if attempt.task is Task.SEND_BATCH else 0
        if attempt.batch_in_hand:
            self._batches_in_hand.add(attempt.batch_in_hand)
        self._busy_threads += 1
        self._memory += attempt.memory
        self._is_one_alone = attempt.is_alone
        if companions or not self._lanes.of[header.priority]:
            self.wants_mail.set()
        return attempt
