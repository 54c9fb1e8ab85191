"""Making a relay call within its time limit, and telling the router what came of it."""

from collections.abc import Callable
from dataclasses import dataclass

from cloudmail.dispatch import answers
from cloudmail.dispatch.answers import Answer
from cloudmail.dispatch.attempt import Attempt
from cloudmail.dispatch.clock import Clock
from cloudmail.dispatch.leased import LeasedMail
from cloudmail.dispatch.options import Options
from cloudmail.dispatch.report import Reporter
from cloudmail.dispatch.rounds import Verdict
from cloudmail.dispatch.route import Route
from cloudmail.dispatch.router import Router
from cloudmail.dispatch.scheduler import Scheduler

_SLOWEST_UPLOAD = 100_000  # Bytes a second, below which a relay counts as hung.


@dataclass(frozen=True)
class Caller:
    options: Options
    router: Router
    scheduler: Scheduler
    reporter: Reporter
    clock: Clock

    def time_limit(self, route: Route) -> float:
        return self.options.time_limit(route.profile.longest_call)

    def call(self, attempt: Attempt, route: Route, size: int, relay: Callable[[], Answer]) -> Answer:
        started_at, limit = self.clock.monotonic(), self.time_limit(route)
        with attempt.until(started_at + limit + size / _SLOWEST_UPLOAD):
            answer = relay()
        self.reporter.relay_call(route.profile.name, self.clock.monotonic() - started_at)
        if attempt.is_abandoned:
            self.router.count_stuck(route, -1)
        return answers.timed_out(limit, answer) if attempt.has_timed_out else answer

    def end(self, attempt: Attempt, mail: LeasedMail, answer: Answer) -> Verdict:
        call, attempt.call = attempt.call, None
        assert call is not None
        verdict = self.router.end(call, mail, answer)
        self.scheduler.look_again()
        return verdict
