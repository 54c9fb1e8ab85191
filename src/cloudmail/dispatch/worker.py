"""One mail's way from its lease, through a relay, to its recorded outcome."""

import random
import time
from dataclasses import dataclass

from cloudmail.dispatch import answers, policy
from cloudmail.dispatch.answers import Answer, Kind
from cloudmail.dispatch.leased import Attempt, LeasedMail
from cloudmail.dispatch.options import Options
from cloudmail.dispatch.policy import Decision
from cloudmail.dispatch.preparing import Prepared, prepare
from cloudmail.dispatch.recorder import Recorder
from cloudmail.dispatch.report import Reporter
from cloudmail.dispatch.router import SHORT_WAIT, Call, Router
from cloudmail.dispatch.scheduler import Scheduler
from cloudmail.dispatch.store_health import STORE_ERRORS, StoreHealth
from cloudmail.errors import InvalidMessageError, LeaseLostError, UnreadableMailError
from cloudmail.model.progress import Progress
from cloudmail.rendering.renderer import Renderer
from cloudmail.scrub import scrub

_SLOWEST_UPLOAD = 100_000  # Bytes a second, below which a relay counts as hung.
_SPARE_TRIES = 3


@dataclass(frozen=True)
class Worker:
    options: Options
    scheduler: Scheduler
    routes: Router
    recorder: Recorder
    reporter: Reporter
    renderer: Renderer
    watch: StoreHealth

    def work(self) -> None:
        """Until the scheduler closes, or this thread comes back from a hung call to find its place taken."""
        while job := self.scheduler.take():
            try:
                self._attempt(job)
            finally:
                if not job.is_hung:
                    self._let_go(job)
            if job.is_hung:
                return

    def take_over(self, job: Attempt) -> None:
        """Python cannot end a thread, so a hung one is left behind and another concludes its job."""
        reason = f"the relay did not answer within {self.options.relay_timeout:g} seconds"
        try:
            self._conclude(job, Answer(Kind.TRANSIENT, reason, may_have_arrived=True))
        finally:
            self._let_go(job)

    def _attempt(self, job: Attempt) -> None:
        held, call = job.held, job.call
        if self.recorder.catch_up(held):
            return
        if decision := policy.without_a_relay(held.header, time.time()):
            self._settle(held, decision)
        elif call is None:  # The clock has stepped back since the mail was found expired.
            job.goes_again = True
        elif prepared := self._prepare(job):
            answer = self._call(job, call, prepared)
            recipients, subject = prepared.recipients, prepared.late_subject
            del prepared  # Recording may take long, and needs none of the content.
            if not job.is_hung:
                self._conclude(job, answer, recipients, subject)
            elif answer.result is not None:
                self._settle_late(held, policy.answered(held.header.progress, recipients, answer.result), subject)

    def _prepare(self, job: Attempt) -> Prepared | None:
        """None if there is to be no relay call: the mail has been settled, or is no longer ours."""
        held, header, progress, started_at = job.held, job.held.header, job.held.header.progress, time.monotonic()
        activity = f"load {header.id}"  # That another mail loads proves nothing: it may have needed no blob.
        try:
            if job.is_alone:
                held.renew(progress.but(alone=progress.alone + 1))
            prepared = prepare(held, self.renderer)
            held.confirm()
        except LeaseLostError:
            return None
        except (UnreadableMailError, InvalidMessageError) as error:
            decision = policy.set_aside(progress, scrub(str(error)))
        except STORE_ERRORS as error:
            self.watch.failed(activity, error, started_at)
            delay = max(1, min(self.options.retry_delay, 10))
            decision = policy.later(header, progress.but(last_error=scrub(str(error))), delay, time.time())
        else:
            self.watch.ended(activity)
            if (expired := policy.without_a_relay(header, time.time())) is None:
                return prepared
            decision = expired
        self._settle(held, decision)
        return None

    def _call(self, job: Attempt, call: Call, prepared: Prepared) -> Answer:
        started_at = time.monotonic()
        with job.time_limit(self.options.relay_timeout + job.held.header.size / _SLOWEST_UPLOAD):
            answer = answers.call(call.route.relay, prepared.mail, prepared.trace)
        self.reporter.relay_call(call.route.name, time.monotonic() - started_at)
        return answer

    def _conclude(
        self, job: Attempt, answer: Answer, recipients: tuple[str, ...] = (), subject: str | None = None
    ) -> None:
        held, call, job.call = job.held, job.call, None
        assert call is not None
        progress, now = held.header.progress, time.time()
        is_about_mail = self.routes.end(call, answer, held.header.id, progress.unavailable_at)
        self.scheduler.relay_is_free()

        if answer.result is not None:
            self._settle(held, self._spend(held, policy.answered(progress, recipients, answer.result)), subject)
            return
        progress = policy.turned_down(progress, answer, now)
        if answer.kind is Kind.PERMANENT:
            self._settle(held, policy.failed_for_good(progress), subject)
        elif is_about_mail:
            self._settle(held, self._spend(held, progress), subject)
        else:
            held.tried.append(call.route)
            self._wait_for_a_relay(job, answer, progress)

    def _wait_for_a_relay(self, job: Attempt, answer: Answer, progress: Progress) -> None:
        """The mail stays here if another relay is up or the throttle is short. Otherwise it goes back, unharmed."""
        held = job.held
        is_short_throttle = answer.retry_after is not None and answer.retry_after <= SHORT_WAIT
        has_tries_left = len(held.tried) < len(self.routes.all) + _SPARE_TRIES
        if has_tries_left and (is_short_throttle or self.routes.wait(avoid=held.tried) == 0):
            # The next relay must not take this rebuff for one of its own.
            held.header = held.header.with_progress(progress.but(unavailable_at=held.header.progress.unavailable_at))
            job.goes_again = True
        else:
            delay = self.options.retry_delay if answer.retry_after is None else answer.retry_after
            self._settle(held, policy.later(held.header, progress, delay, time.time()), is_quiet=True)

    def _spend(self, held: LeasedMail, progress: Progress) -> Decision:
        return policy.after_attempt(held.header, progress, self.options, time.time(), random.uniform(-1, 1))

    def _settle(
        self, held: LeasedMail, decision: Decision, subject: str | None = None, *, is_quiet: bool = False
    ) -> None:
        if self.recorder.record(held, decision, subject):
            self.reporter.outcome(held.header, decision, is_quiet=is_quiet)

    def _settle_late(self, held: LeasedMail, progress: Progress, subject: str | None) -> None:
        """Of a call that was given up, only an acceptance still matters: it can spare a second copy."""
        if policy.has_new_acceptance(held.header, progress):
            self._settle(held, self._spend(held, progress), subject)

    def _let_go(self, job: Attempt) -> None:
        if job.call is not None:
            self.routes.abandon(job.call)
        self.scheduler.done(job)
