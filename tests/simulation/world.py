"""Workers, relays and mail in one thread. Only the clock, the store and the providers are stand-ins."""

import math
from collections import Counter
from functools import cache
from random import Random

from msgspec.structs import replace

from cloudmail import MailMessage, RelayUnavailableError
from cloudmail.dispatch.job import Job
from cloudmail.dispatch.options import Options
from cloudmail.dispatch.recorder import Unrecorded
from cloudmail.dispatch.report import Reporter
from cloudmail.dispatch.runtime import Runtime
from cloudmail.errors import NoAnswerError
from cloudmail.model.header import PRIORITIES
from cloudmail.payload import packing
from cloudmail.providers.base import Profile
from cloudmail.rendering.renderer import Renderer
from tests.simulation.store import MemoryStore

MINUTE, HOUR, DAY = 60, 3600, 86400
START = 1_800_000_000.0
CALL_TAKES = 0.005


class Clock:
    def __init__(self):
        self.now = START

    def time(self):
        return self.now

    def monotonic(self):
        return self.now - START


class Provider:
    """`answer` takes a mail's subject, and gives an error to raise or None to accept it."""

    def __init__(self, clock, name, answer, drops_repeats):
        self.answer = answer
        self.calls = []  # When each was made, in seconds from the start.
        self.copies = Counter()
        self._clock = clock
        self._profile = Profile(name=name, account=name, drops_repeats=drops_repeats)

    def relay(self, mail):
        self.calls.append(self._clock.monotonic())
        self._clock.now += CALL_TAKES
        error = self.answer(mail.message.subject)
        if error is None or isinstance(error, NoAnswerError):
            self.copies[mail.id] += 1
        if error is not None:
            raise error


@cache
def _packed(subject, domain):
    message = MailMessage(sender="shop@example.com", to=f"ann@{domain}", subject=subject, text="Hi")
    return packing.pack(message, "0" * 32, packing.Options("normal", None, None, "now"), START, 2**20, {})


class World:
    """`tick` is the least by which idle time moves on. The other keywords are the dispatchers' options."""

    def __init__(self, seed, *, tick=0.04, **options):
        self.random = Random(seed)
        self.clock = Clock()
        self.store = MemoryStore(self.clock)
        self.relays = []
        self.workers = []
        self._tick = tick
        self._options = Options(**options)

    @property
    def age(self):
        return self.clock.monotonic()

    def relay(self, answer=lambda _: None, *, drops_repeats=False):
        self.relays.append(Provider(self.clock, f"relay {len(self.relays) + 1}", answer, drops_repeats))
        return self.relays[-1]

    def send(self, count, subject="Good", *, priority="normal", every=0, after=0, domain="example.com"):
        """Queue mail that falls due over time, and return its rows."""
        packed, rows = _packed(subject, domain), []
        for number in range(count):
            mail_id, due_at = f"{len(self.store.rows):032x}", self.clock.now + after + number * every
            self.store.add(replace(packed.header, id=mail_id, priority=priority, created_at=due_at), packed.payload)
            rows.append(self.store.rows[mail_id])
        return rows

    def start(self, count=1):
        for _ in range(count):
            parts = (self._options, Renderer(None), Reporter(), Unrecorded(), self.clock, Random(self.random.random()))
            self.workers.append(Runtime(self.store, self.relays, *parts))

    def stop(self):
        while self.workers:
            self.workers.pop().stop(30)

    def kill(self):
        self.workers.clear()

    def run(self, seconds):
        until = self.clock.now + seconds
        while self.clock.now < until:
            self.random.shuffle(self.workers)
            wake_at = min((self._turn(worker) for worker in self.workers), default=until)
            self.clock.now = max(self.clock.now, min(wake_at, until))

    def drain(self):
        """Run as `cloudmail-dispatch --drain` does, and return its exit code."""
        self.start()
        worker, began_at = self.workers[-1], self.age
        worker.intake.drains.add(self)
        try:
            while not worker.is_drained(began_at):
                self._turn(worker)
                self.clock.now += 0.01
        except RelayUnavailableError:
            return 1
        finally:
            self.workers.pop().stop(30)
        return 0

    def cron(self, every, seconds):
        """Drain at intervals, and return the exit codes."""
        codes, began_at = [], self.clock.now
        for number in range(1, int(seconds / every) + 1):
            codes.append(self.drain())
            self.clock.now = max(self.clock.now, began_at + number * every)
        return codes

    def _turn(self, worker):
        """Let the worker do all that it can now, and return when it may have more."""
        worker.intake.step()
        handled = 0
        while isinstance(found := worker.scheduler.poll(), Job):
            worker.carry_out(found)
            handled += 1
        now, router = self.clock.now, worker.router
        due = {priority: self.store.next_due(priority) for priority in PRIORITIES}
        if handled and min(due.values()) <= now:
            return now
        mail_at = min(due.values())
        if router.are_all_unavailable:
            mail_at = min(max(mail_at, now + router.wait() - 1), due["high"] if router.takes_urgent_mail else math.inf)
        return min(now + max(found, 0.001), max(mail_at, now + self._tick))


def states(rows):
    return Counter(row.state.value for row in rows)


def longest_wait(rows):
    return max(row.finished_at - row.header.created_at for row in rows)
