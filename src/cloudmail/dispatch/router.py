"""The relays in order of preference, and which of them may be called now."""

import logging
import math
import threading
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from cloudmail.dispatch.answers import Answer, Kind
from cloudmail.dispatch.breaker import CircuitBreaker
from cloudmail.relays.base import IEmailRelay
from cloudmail.relays.redirect import RedirectRelay
from cloudmail.relays.smtp.relay import SmtpRelay
from cloudmail.relays.urls import describe

logger = logging.getLogger("cloudmail")

SHORT_WAIT = 5.0
"""Mail is held through a pause as short as this. In a longer one it goes back, for other dispatchers to have."""

_PROBES_IN_A_DRAIN = 5
_ATTEMPTS_ON_ONE_RELAY = 3
_QUIET_BETWEEN_PAUSE_LINES = 60


@dataclass(eq=False)
class Route:
    relay: IEmailRelay
    name: str
    capacity: float
    pause: CircuitBreaker = field(default_factory=CircuitBreaker)
    calls: int = 0
    accepted_at: float = 0
    """By the wall clock, to compare with a time that is stored with a mail."""
    announced_at: float = -math.inf
    is_announced: bool = False


@dataclass(frozen=True)
class Call:
    route: Route
    is_probe: bool


class Router:
    def __init__(self, relays: Sequence[IEmailRelay]) -> None:
        self.all = [Route(relay, describe(relay), _capacity(relay)) for relay in relays]
        self._lock = threading.Lock()

    @property
    def are_all_paused(self) -> bool:
        return all(route.pause.reason is not None for route in self.all)

    @property
    def is_searching(self) -> bool:
        return any(route.pause.is_searching for route in self.all)

    @property
    def capacity(self) -> float:
        return next((route.capacity for route in self.all if route.pause.reason is None), 1)

    def wait(self, avoid: Collection[Route] = ()) -> float:
        """Seconds until some relay is not paused, or is due for a probe."""
        now = time.monotonic()
        with self._lock:
            return min((route.pause.wait(now) for route in self.all if route not in avoid), default=math.inf)

    def hurry(self) -> None:
        with self._lock:
            for route in self.all:
                route.pause.hurry()

    def begin(self, avoid: Collection[Route], attempts: int) -> Call | None:
        """Take the first relay that is up. If it is merely busy, mail waits for it rather than failing over.

        A mail that keeps failing takes the relays in turn, since a few mails alone never show that one is broken.
        """
        now = time.monotonic()
        with self._lock:
            ready = [route for route in self.all if route.pause.wait(now) == 0]
            turn = max(attempts + 1 - _ATTEMPTS_ON_ONE_RELAY, 0) % (len(ready) or 1)
            route = min(ready[turn:] + ready[:turn], key=lambda route: route in avoid, default=None)
            if route is None or route.calls >= route.capacity:
                return None
            route.calls += 1
            return Call(route, route.pause.begin_call())

    def abandon(self, call: Call) -> None:
        """The relay was not called after all."""
        with self._lock:
            self._free(call)

    def end(self, call: Call, answer: Answer, mail_id: str, unavailable_at: float | None) -> bool:
        """Learn from the answer, and say whether it is about the mail, which then spends an attempt."""
        route, pause, now = call.route, call.route.pause, time.monotonic()
        with self._lock:
            self._free(call)
            is_about_mail = True
            if answer.kind in (Kind.RESULT, Kind.DEFERRED):
                pause.alive(now)
                route.accepted_at = time.time() if answer.kind is Kind.RESULT else route.accepted_at
            elif answer.kind is Kind.UNAVAILABLE and not _is_the_cause(route, answer, unavailable_at):
                pause.unavailable(mail_id, answer.reason, answer.retry_after, now, is_probe=call.is_probe)
                is_about_mail = False
            elif answer.kind is not Kind.PERMANENT:
                is_about_mail = pause.transient(mail_id, answer.reason, now, is_probe=call.is_probe)
            _announce(route, now)
            return is_about_mail

    def outage(self, *, has_mail_left: bool) -> str | None:
        """Why a drain must give up, if it must."""
        now = time.monotonic()
        with self._lock:
            pauses = [route.pause for route in self.all]
            if has_mail_left:
                is_down = all(
                    pause.failed_probes >= _PROBES_IN_A_DRAIN or SHORT_WAIT < pause.wait(now) < math.inf
                    for pause in pauses
                )
            else:
                is_down = all(pause.reason is not None and not pause.is_inferred for pause in pauses)
            return (
                "; ".join(f"{route.name} is unavailable: {route.pause.reason}" for route in self.all)
                if is_down
                else None
            )

    def _free(self, call: Call) -> None:
        call.route.calls -= 1
        if call.is_probe:
            call.route.pause.end_probe()


def _is_the_cause(route: Route, answer: Answer, unavailable_at: float | None) -> bool:
    """The mail drew this error before, and the relay has accepted other mail since."""
    is_plain_refusal = answer.retry_after is None and route.pause.reason is None
    return is_plain_refusal and unavailable_at is not None and route.accepted_at > unavailable_at


def _announce(route: Route, now: float) -> None:
    """One line when a pause begins and one when it ends, and no more than that a minute under a throttle."""
    if route.pause.reason is None:
        if route.is_announced:
            route.is_announced = False
            logger.info("relay %s works again", route.name)
    elif not route.is_announced and now - route.announced_at > _QUIET_BETWEEN_PAUSE_LINES:
        route.is_announced, route.announced_at = True, now
        logger.warning("relay %s is paused, and no mail fails for it: %s", route.name, route.pause.reason)


def _capacity(relay: IEmailRelay) -> float:
    """Only our own relays are asked: on someone else's, an attribute of that name may mean anything."""
    if isinstance(relay, RedirectRelay):
        return _capacity(relay.inner)
    return (relay.connections if isinstance(relay, SmtpRelay) else None) or math.inf
