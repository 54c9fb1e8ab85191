"""The parts and threads of a dispatcher, from one start to one stop."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from random import Random

from cloudmail.dispatch.attempt import Attempt
from cloudmail.dispatch.batching import Batcher
from cloudmail.dispatch.bodies import Bodies
from cloudmail.dispatch.bounced import BouncedAddresses
from cloudmail.dispatch.calling import Caller
from cloudmail.dispatch.clock import Clock
from cloudmail.dispatch.gates import Gates
from cloudmail.dispatch.housekeeping import Housekeeping
from cloudmail.dispatch.intake import Intake
from cloudmail.dispatch.leases import keep_leases
from cloudmail.dispatch.limit_sync import LimitSync
from cloudmail.dispatch.loading import Loader
from cloudmail.dispatch.options import Options
from cloudmail.dispatch.recorder import Recorder
from cloudmail.dispatch.report import Reporter
from cloudmail.dispatch.router import Router
from cloudmail.dispatch.scheduler import Scheduler
from cloudmail.dispatch.settling import Settler
from cloudmail.dispatch.shutdown import Shutdown
from cloudmail.dispatch.store_health import StoreHealth
from cloudmail.dispatch.supervise import supervise, survive
from cloudmail.dispatch.suspicion_sync import SuspicionSync
from cloudmail.dispatch.unrecorded import Unrecorded
from cloudmail.dispatch.upkeep import Upkeep
from cloudmail.dispatch.worker import Worker
from cloudmail.errors import RelayUnavailableError
from cloudmail.features.campaigns.files import FileCache
from cloudmail.relays.base import IEmailRelay
from cloudmail.rendering.renderer import Renderer
from cloudmail.stores.base import Store

logger = logging.getLogger("cloudmail")

_STUCK_AFTER = 300
_DRAIN_OUTLASTS = 4.0
_POLL_INTERVAL = 0.01
_LAST_WRITES_TIMEOUT = 8.0
_JOIN_TIMEOUT = 2.0  # Idle threads end at once. This is for one in a store call, or left behind in a relay.


class Runtime:
    """Until `start` it has no threads, and its parts can be stepped by hand on any clock."""

    def __init__(
        self,
        store: Store,
        relays: Sequence[IEmailRelay],
        options: Options,
        renderer: Renderer,
        reporter: Reporter,
        unrecorded: Unrecorded,
        clock: Clock,
        random: Random,
    ) -> None:
        self.store = store
        self.shutdown = shutdown = Shutdown()
        self.health = health = StoreHealth(options.visibility_timeout, clock)
        self.router = router = Router(relays, clock, random)
        self.gates = gates = Gates(store, options, health, clock)
        self.scheduler = scheduler = Scheduler(options, router, gates, shutdown, clock)
        self.limits = LimitSync(store.documents, router, scheduler, health, clock)
        self.suspicions = SuspicionSync(store.documents, store.queue, router, clock)
        self.intake = Intake(store, options, scheduler, gates, self.limits, self.suspicions, health, shutdown, clock)
        self._recorder = recorder = Recorder(store, health, unrecorded, shutdown, clock)
        bodies = Bodies(store, gates, min(options.keep_bodies, options.retention), clock)
        bounced = BouncedAddresses(store.documents, clock)
        settler = Settler(options, router, gates, bodies, recorder, reporter, clock, random)
        files = FileCache(store.contents)
        loader = Loader(store.queue, options, gates, files, renderer, settler, recorder, health, clock)
        caller = Caller(options, router, scheduler, reporter, clock)
        batcher = Batcher(store, gates, loader, caller, settler, clock)
        self.worker = Worker(scheduler, router, loader, caller, settler, batcher, bodies, bounced, recorder, clock)
        self._upkeep = Upkeep(store, router, gates, bodies, bounced, reporter, clock)
        self._options = options
        self._clock = clock
        self._intake_thread: threading.Thread | None = None
        self._threads: list[threading.Thread] = []
        self._threads_lock = threading.Lock()

    def start(self) -> None:
        self._intake_thread = self._spawn("intake", self.intake.run)
        parts = (self.scheduler, self._options, self.health, self._replace_thread, self.shutdown, self._clock)
        self._spawn("leases", partial(keep_leases, *parts))
        self._spawn("upkeep", self._keep_up)
        for _ in range(self._options.threads):
            self._spawn("worker", self.worker.work)

    def start_housekeeping(self) -> None:
        self._spawn("housekeeping", Housekeeping(self.store, self._options, self._upkeep.worker_id, self.shutdown).run)

    def why_not_alive(self) -> str | None:
        """Name what only a restart would fix."""
        if self._clock.monotonic() - self.intake.heartbeat >= _STUCK_AFTER:
            return "the loop is stuck"
        return "every relay is stuck in calls" if all(route.is_stuck for route in self.router.routes) else None

    def drain(self, began_at: float, timeout: float | None) -> bool:
        """Wait until nothing is due or held. False if the time ran out first."""
        token = object()
        self.intake.drains.add(token)
        self.scheduler.wants_mail.set()
        try:
            while not self.shutdown.begins_within(_POLL_INTERVAL):
                if self.is_drained(began_at):
                    break
                if timeout is not None and self._clock.monotonic() - began_at >= timeout:
                    return False
            return True
        finally:
            self.intake.drains.remove(token)

    def is_drained(self, began_at: float) -> bool:
        """Tell whether a drain that began then has ended. Raises if it must end for want of the store or a relay."""
        is_quiet = self.intake.quiet_at >= began_at
        trouble = self.health.worst(since=began_at)
        if trouble and (is_quiet or trouble.lasted(began_at) > _DRAIN_OUTLASTS):
            raise trouble.error from None
        had_mail = self.router.used_at >= began_at
        if self.router.are_all_paused and (had_mail if is_quiet else self.router.is_down_for_long()):
            raise RelayUnavailableError(self.router.describe_pauses())
        return is_quiet

    def stop(self, timeout: float) -> None:
        """Start no more mail, give back what waits, and let relay calls end and be recorded."""
        deadline = self._clock.monotonic() + timeout
        self.shutdown.begin()
        self.scheduler.wake_all()
        for attempt in self.scheduler.running():
            if attempt.mail.is_marked_alone:
                self._spawn("stop", partial(self._recorder.unmark_alone, attempt.mail))
        while self._is_working() and self._clock.monotonic() < deadline:
            time.sleep(_POLL_INTERVAL)
        self.shutdown.end()
        self.intake.give_back(self.scheduler.evict())
        if running := self.scheduler.running():
            for attempt in running:
                attempt.cancellation.cancel()  # Its lease is renewed no more.
            logger.warning(
                "stopped with %d mails unfinished; they return to the queue when their leases end", len(running)
            )
            return
        if not self.health.is_silent:
            if self.router.used_at > -math.inf:
                self._spawn("stop", self.suspicions.sync)
                self._spawn("stop", self.limits.give_back)
            self._join(min(deadline, self._clock.monotonic() + _LAST_WRITES_TIMEOUT), "stop", "upkeep")
        self._join(min(deadline, self._clock.monotonic() + _JOIN_TIMEOUT), "")

    def _keep_up(self) -> None:
        self._upkeep.run(self.shutdown)
        if not self.health.is_silent:
            self._upkeep.finish()

    def _join(self, deadline: float, *names: str) -> None:
        for thread in reversed(self._threads):
            if thread.name.removeprefix("cloudmail-").startswith(names):
                thread.join(max(deadline - self._clock.monotonic(), 0))

    def _is_working(self) -> bool:
        return bool(self.scheduler.running()) or bool(self._intake_thread and self._intake_thread.is_alive())

    def _replace_thread(self, attempt: Attempt) -> None:
        def take_over() -> None:
            survive(partial(self.worker.take_over, attempt))
            supervise(self.worker.work)

        self._spawn("worker", take_over)

    def _spawn(self, name: str, work: Callable[[], None]) -> threading.Thread:
        """The threads are daemons, so that one hung in a relay cannot keep the process from exiting."""
        thread = threading.Thread(target=supervise, args=(work,), name=f"cloudmail-{name}", daemon=True)
        thread.start()
        with self._threads_lock:
            self._threads = [*(each for each in self._threads if each.is_alive()), thread]
        return thread
