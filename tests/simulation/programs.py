"""Many programs in one thread and on one simulated clock, so that a seed fixes all that they do.

cloudmail's modules get stand-ins for `threading`, `time`, `random` and `secrets`. Its threads are then greenlets, which
take turns wherever they wait, and now and then at a lock that is free. Time passes only while all of them wait.
"""

import concurrent.futures
import heapq
import importlib
import itertools
import math
import pkgutil
import random
import secrets
import sys
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from functools import cache
from types import ModuleType

import pytest
from greenlet import GreenletExit, getcurrent, greenlet

import cloudmail

_NOT_SIMULATED = ("cloudmail.cli", "cloudmail.web", "cloudmail.testing")
_MOST_TURNS_AT_ONE_TIME = 100_000
_TICK = 1e-6
"""Any wait takes this long at least, or a loop that waits for a deadline could fall short of it for ever."""


class Program:
    """One process: its threads, and the error of its machine's clock."""

    def __init__(self, name, skew=0.0):
        self.name, self.skew = name, skew
        self.is_dead = False
        self.frozen_until = 0.0


class _Task(greenlet):
    def __init__(self, run, parent, program, thread):
        super().__init__(run, parent)
        self.program, self.thread = program, thread
        self.wait_number = 0
        self.refusals = 0


class Scheduler:
    def __init__(self, seed):
        self.now = 1_900_000_000.0
        self.dice = random.Random(f"turns {seed}")
        self.errors = []
        """What has escaped from a thread."""
        self._home = getcurrent()
        self._tasks, self._due, self._order = [], [], itertools.count()
        self._is_atomic = self.is_over = False

    @property
    def program(self):
        return getcurrent().program

    def time(self):
        return self.now + self.program.skew

    def monotonic(self):
        return self.now - 1_899_000_000.0

    def sleep(self, seconds):
        self.wait(None, seconds)

    def spawn(self, program, work, thread=None):
        def run():
            try:
                work()
            except Exception as error:
                self.errors.append(error)

        self._tasks.append(task := _Task(run, self._home, program, thread))
        self._wake_at(self.now, task)

    def run(self, program, work):
        """Run all programs until `work` has returned, and raise what has escaped from any thread."""
        self.spawn(program, work)
        main, turns = self._tasks[-1], 0
        while not main.dead and not self.errors:
            at, _, _, task, wait_number = heapq.heappop(self._due)
            if task.wait_number != wait_number or task.program.is_dead:
                continue
            if at < task.program.frozen_until:
                self._wake_at(task.program.frozen_until, task)
                continue
            turns = 0 if at > self.now else turns + 1
            assert turns < _MOST_TURNS_AT_ONE_TIME, f"{task.program.name} spins"
            self.now = max(self.now, at)
            task.wait_number += 1
            task.switch()
        if self.errors:
            raise self.errors[0]

    def wait(self, line, timeout=None):
        """Let the others act, until `wake` picks this thread from the line or the time is up. False for the latter."""
        task = getcurrent()
        if self.is_over:
            task.refusals += 1
            if task.refusals < 100:
                raise GreenletExit
        assert not self._is_atomic, "a thread waits inside a transaction"
        if line is not None:
            line.append(task)
        if timeout is not None and timeout < math.inf:
            self._wake_at(self.now + max(timeout, _TICK), task)
        self._home.switch()
        if line is not None and task in line:
            line.remove(task)
            return False
        return True

    def wake(self, line, count=math.inf):
        for _ in range(min(count, len(line))):
            self._wake_at(self.now, line.popleft())

    def maybe_give_way(self):
        if isinstance(getcurrent(), _Task) and not (self._is_atomic or self.is_over) and self.dice.random() < 0.1:
            self._wake_at(self.now, getcurrent())
            self._home.switch()

    @contextmanager
    def atomically(self):
        """No other thread runs during the block. One that needed the block's database lock would wait for ever."""
        before, self._is_atomic = self._is_atomic, True
        try:
            yield
        finally:
            self._is_atomic = before

    @contextmanager
    def installed(self):
        with pytest.MonkeyPatch.context() as patch:
            stand_ins, modules = _stand_ins(self), _modules()
            for module in modules:
                for name, value in list(vars(module).items()):
                    if id(value) in stand_ins:
                        patch.setattr(module, name, stand_ins[id(value)])
            _clear_caches(modules)
            try:
                yield patch
            finally:
                self._unwind()
                _clear_caches(modules)

    def _wake_at(self, at, task):
        heapq.heappush(self._due, (at, self.dice.random(), next(self._order), task, task.wait_number))

    def _unwind(self):
        self.is_over = True
        for task in self._tasks:
            with suppress(Exception):
                task.throw()


def replace_everywhere(patch, real, stand_in):
    """Replace something in each module of cloudmail that has it, under whatever name."""
    for module in _modules():
        for name in [name for name, value in vars(module).items() if value is real]:
            patch.setattr(module, name, stand_in)


@cache
def _modules():
    for found in pkgutil.walk_packages(cloudmail.__path__, "cloudmail."):
        if not found.name.startswith(_NOT_SIMULATED) and "django" not in found.name:
            importlib.import_module(found.name)
    return [module for name, module in sys.modules.items() if name.startswith("cloudmail.")]


def _clear_caches(modules):
    """What is cached may hold on to a clock."""
    for module in modules:
        for value in vars(module).values():
            if hasattr(value, "cache_clear") and getattr(value, "__module__", "") == module.__name__:
                value.cache_clear()


def _stand_ins(scheduler):
    """Map the id of each real module, and of each member of it that a module may have imported, to its stand-in."""
    dice = random.Random(scheduler.dice.random())
    threads = _threading(scheduler)
    members = {
        time: {"time": scheduler.time, "monotonic": scheduler.monotonic, "sleep": scheduler.sleep},
        random: {
            "Random": lambda seed=None: random.Random(dice.random() if seed is None else seed),
            **{name: getattr(dice, name) for name in ("random", "uniform", "choice", "randrange", "shuffle")},
        },
        secrets: {"token_hex": lambda size: dice.randbytes(size).hex(), "token_bytes": dice.randbytes},
        threading: threads,
        concurrent.futures: {"ThreadPoolExecutor": _pool(threads["Thread"])},
    }
    stand_ins = {}
    for real, replaced in members.items():
        stand_ins[id(real)] = module = ModuleType(real.__name__)
        vars(module).update(vars(real) | replaced)
        stand_ins |= {id(getattr(real, name)): each for name, each in replaced.items()}
    return stand_ins


def _threading(scheduler):
    class Semaphore:
        def __init__(self, value=1):
            self._free, self._line = value, deque()

        def acquire(self, blocking=True, timeout=None):
            scheduler.maybe_give_way()
            if self._free:
                self._free -= 1
                return True
            return blocking and scheduler.wait(self._line, None if timeout == -1 else timeout)

        def release(self):
            self._free += not self._line
            scheduler.wake(self._line, 1)

        def locked(self):
            return not self._free

        def __enter__(self):
            return self.acquire()

        def __exit__(self, *_):
            self.release()

    class RLock(Semaphore):
        _owner, depth = None, 0

        def acquire(self, blocking=True, timeout=None):
            if self._owner is not getcurrent() and not super().acquire(blocking, timeout):
                return False
            self._owner, self.depth = getcurrent(), self.depth + 1
            return True

        def release(self):
            self.depth -= 1
            if not self.depth:
                self._owner = None
                super().release()

    class Condition:
        def __init__(self, lock=None):
            self._lock, self._line = lock or RLock(), deque()
            self.acquire, self.release = self._lock.acquire, self._lock.release

        def wait(self, timeout=None):
            depth = getattr(self._lock, "depth", 1)
            for _ in range(depth):
                self.release()
            was_notified = scheduler.wait(self._line, timeout)
            for _ in range(depth):
                self.acquire()
            return was_notified

        def wait_for(self, predicate, timeout=None):
            until = math.inf if timeout is None else scheduler.now + timeout
            while not (result := predicate()) and scheduler.now < until:
                self.wait(until - scheduler.now)
            return result

        def notify(self, count=1):
            scheduler.wake(self._line, count)

        def notify_all(self):
            scheduler.wake(self._line)

        def __enter__(self):
            return self.acquire()

        def __exit__(self, *_):
            self.release()

    class Event:
        def __init__(self):
            self._is_set, self._line = False, deque()

        def is_set(self):
            return self._is_set

        def set(self):
            self._is_set = True
            scheduler.wake(self._line)

        def clear(self):
            self._is_set = False

        def wait(self, timeout=None):
            return self._is_set or scheduler.wait(self._line, timeout)

    class Thread:
        def __init__(self, target=None, name="thread", args=(), kwargs=None, daemon=None):
            self.name, self.daemon = name, daemon
            self._work = lambda: target(*args, **kwargs or {})
            self._is_started, self._ended = False, Event()

        def start(self):
            self._is_started = True
            scheduler.spawn(scheduler.program, self._run, self)

        def is_alive(self):
            return self._is_started and not self._ended.is_set()

        def join(self, timeout=None):
            self._ended.wait(timeout)

        def _run(self):
            try:
                self._work()
            finally:
                self._ended.set()

    return {
        **{kind.__name__: kind for kind in (Semaphore, RLock, Condition, Event, Thread)},
        "Lock": Semaphore,
        "BoundedSemaphore": Semaphore,
        "current_thread": lambda: getcurrent().thread or Thread(name="main"),
        "get_ident": lambda: id(getcurrent()),
    }


def _pool(thread_class):
    class ThreadPoolExecutor:
        def __init__(self, max_workers):
            self._size = max_workers

        def map(self, function, items):
            futures = {at: (concurrent.futures.Future(), item) for at, item in enumerate(items)}
            waiting = deque(futures.values())

            def work():
                while waiting:
                    future, item = waiting.popleft()
                    try:
                        future.set_result(function(item))
                    except Exception as error:
                        future.set_exception(error)

            threads = [thread_class(work) for _ in range(self._size)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
            return (future.result() for future, _ in futures.values())

        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

    return ThreadPoolExecutor
