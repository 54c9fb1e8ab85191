"""The threads of a dispatcher, from one start to one stop."""

import logging
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from functools import partial

from cloudmail.dispatch.intake import Intake
from cloudmail.dispatch.leased import Attempt
from cloudmail.dispatch.leases import keep_house, keep_leases
from cloudmail.dispatch.options import Options
from cloudmail.dispatch.recorder import Recorder
from cloudmail.dispatch.report import Reporter
from cloudmail.dispatch.router import Router
from cloudmail.dispatch.scheduler import Scheduler
from cloudmail.dispatch.store_health import StoreHealth
from cloudmail.dispatch.unrecorded import Unrecorded
from cloudmail.dispatch.worker import Worker
from cloudmail.errors import RelayUnavailableError
from cloudmail.relays.base import IEmailRelay
from cloudmail.rendering.renderer import Renderer
from cloudmail.stores.base import Store

logger = logging.getLogger("cloudmail")

_STUCK_AFTER = 300
_DRAIN_OUTLASTS = 4.0
_POLL_INTERVAL = 0.01
_JOIN_TIMEOUT = 2.0  # Idle threads end at once. This is for one in a housekeeping call, or left behind in a relay.


class Runtime:
    def __init__(
        self,
        store: Store,
        relays: Sequence[IEmailRelay],
        options: Options,
        renderer: Renderer,
        reporter: Reporter,
        unrecorded: Unrecorded,
    ) -> None:
        self.store = store
        self.routes = Router(relays)
        self.stopping = threading.Event()
        self._options = options
        self._over = threading.Event()
        self._watch = StoreHealth(options.visibility_timeout)
        self._recorder = Recorder(self._watch, unrecorded, self.stopping)
        self._scheduler = Scheduler(options, self.routes)
        self._intake = Intake(store, options, self._scheduler, self._watch, self.stopping)
        self._worker = Worker(options, self._scheduler, self.routes, self._recorder, reporter, renderer, self._watch)
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        self._spawn("intake", self._intake.run)
        self._spawn(
            "leases", partial(keep_leases, self._scheduler, self._options, self._watch, self._replace, self._over)
        )
        for _ in range(self._options.threads):
            self._spawn("worker", self._worker.work)

    def start_housekeeping(self) -> None:
        self._spawn("housekeeping", partial(keep_house, self.store, self._options, self.stopping))

    @property
    def is_alive(self) -> bool:
        return time.monotonic() - self._intake.heartbeat < _STUCK_AFTER

    def why_not_ready(self) -> str | None:
        if self.stopping.is_set():
            return "stopping"
        if not self._watch.has_ever_answered or self._watch.worst():
            return "the store is unavailable"
        return "every relay is paused" if self.routes.are_all_paused else None

    def drain(self, timeout: float | None) -> bool:
        """Wait until nothing is due or held. False if the time ran out first."""
        began_at, token = time.monotonic(), object()
        self._intake.drains.add(token)
        self._scheduler.wants_mail.set()
        try:
            while not self.stopping.wait(_POLL_INTERVAL):
                is_quiet = self._intake.quiet_at >= began_at
                trouble = self._watch.worst(since=began_at)
                if trouble and (is_quiet or trouble.lasted(began_at) > _DRAIN_OUTLASTS):
                    raise trouble.error from None
                if outage := self.routes.outage(has_mail_left=not is_quiet):
                    raise RelayUnavailableError(outage)
                if is_quiet:
                    break
                if timeout is not None and time.monotonic() - began_at >= timeout:
                    return False
            return True
        finally:
            self._intake.drains.remove(token)

    def stop(self, timeout: float) -> None:
        """Start no more mail, give back what waits, and let relay calls end and be recorded."""
        deadline = time.monotonic() + timeout
        self._scheduler.close()
        self.stopping.set()
        self._scheduler.wants_mail.set()
        intake = self._threads[0]
        while (intake.is_alive() or self._scheduler.holdings()[0]) and time.monotonic() < deadline:
            time.sleep(_POLL_INTERVAL)
        self._over.set()
        self._recorder.giving_up.set()
        self._intake.give_back(self._scheduler.evict(), 0)
        if running := self._scheduler.holdings()[0]:
            logger.warning(
                "stopped with %d mails unfinished; they return to the queue when their leases end", len(running)
            )
            return
        deadline = min(deadline, time.monotonic() + _JOIN_TIMEOUT)
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _replace(self, job: Attempt) -> None:
        def take_over() -> None:
            _survive(partial(self._worker.take_over, job))
            _supervise(self._worker.work)

        self._spawn("worker", take_over)

    def _spawn(self, name: str, work: Callable[[], None]) -> None:
        """The threads are daemons, so that one hung in a relay cannot keep the process from exiting."""
        thread = threading.Thread(target=_supervise, args=(work,), name=f"cloudmail-{name}", daemon=True)
        thread.start()
        self._threads.append(thread)


def _supervise(work: Callable[[], None]) -> None:
    while not _survive(work):
        time.sleep(0.5)


def _survive(work: Callable[[], None]) -> bool:
    try:
        work()
    except BaseException as error:
        # The error's own text is left out: it is not ours, and may quote a mail or a secret.
        frames = traceback.extract_tb(error.__traceback__)[-3:]
        where = " < ".join(f"{frame.filename}:{frame.lineno}" for frame in reversed(frames))
        logger.error(
            "%s met an unexpected %s, and carries on: %s", threading.current_thread().name, type(error).__name__, where
        )
        return False
    return True
