"""One mail's way from its lease, through a relay, to its recorded outcome."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from cloudmail.dispatch import answers, policy
from cloudmail.dispatch.answers import Answer, Kind
from cloudmail.dispatch.held import Held, Job
from cloudmail.dispatch.options import Options
from cloudmail.dispatch.outage import StoreWatch
from cloudmail.dispatch.policy import Decision
from cloudmail.dispatch.recorder import Recorder
from cloudmail.dispatch.report import Reporter
from cloudmail.dispatch.routes import SHORT_WAIT, Call, Routes
from cloudmail.dispatch.scheduler import Scheduler
from cloudmail.errors import InvalidMessageError, LeaseLostError, StoreError, UnreadableMailError
from cloudmail.mail.progress import PENDING, SENT, Progress
from cloudmail.mail.stored import OpenedMail, open_payload
from cloudmail.records import MailState
from cloudmail.relays.base import OutgoingMail
from cloudmail.rendering import Renderer
from cloudmail.scrub import scrub

_SLOWEST_UPLOAD = 100_000  # Bytes a second, below which a relay counts as hung.
_SPARE_TRIES = 3


class _ReplacedError(Exception):
    """This thread's relay call was given up as hung, and another thread has taken its place."""


@dataclass(frozen=True)
class Worker:
    options: Options
    scheduler: Scheduler
    routes: Routes
    recorder: Recorder
    reporter: Reporter
    renderer: Renderer
    watch: StoreWatch

    def work(self) -> None:
        try:
            while job := self.scheduler.take():
                self._see_through(job, partial(self._attempt, job))
        except _ReplacedError:
            return

    def give_up_on(self, job: Job) -> None:
        """Python cannot end a thread, so a hung one is left behind."""
        reason = f"the relay did not answer within {self.options.relay_timeout:g} seconds"
        answer = Answer(Kind.TRANSIENT, reason, may_have_arrived=True)
        self._see_through(job, partial(self._conclude, job, answer, (), None))
        self.scheduler.relay_is_free()

    def _see_through(self, job: Job, step: Callable[[], bool]) -> None:
        again = is_replaced = False
        try:
            again = step()
        except _ReplacedError:
            is_replaced = True
            raise
        finally:
            if not is_replaced:
                if job.call is not None:
                    self.routes.abandon(job.call)
                self.scheduler.done(job, again=again)

    def _attempt(self, job: Job) -> bool:
        """True if the mail is to be tried again at once, on another relay or after a short wait."""
        held = job.held
        held.header = self.recorder.recall(held.header)
        decision = policy.without_a_relay(held.header, time.time())
        if decision is not None:
            return self._settle(held, decision)
        if job.call is None:  # The clock has stepped back since it was found expired.
            return True
        prepared = self._prepare(job)
        if prepared is None:
            return False
        if isinstance(prepared, Decision):
            return self._settle(held, prepared)
        mail, subject = prepared
        answer = self._call(job, job.call, mail)
        recipients = mail.recipients
        del mail, prepared  # Recording may take long, and needs none of the content.
        if job.take_answer():
            return self._conclude(job, answer, recipients, subject)
        if answer.result is not None:
            progress = policy.answered(held.header.progress, recipients, answer.result)
            if SENT in progress.outcomes:
                self.recorder.record(held, self._spend(held, progress))
        raise _ReplacedError

    def _prepare(self, job: Job) -> tuple[OpenedMail, str | None] | Decision | None:
        """The mail and any subject rendered for it; or what to do instead; or None if it is no longer ours."""
        held, header, started_at = job.held, job.held.header, time.monotonic()
        try:
            if job.is_alone:
                held.renew(header.progress.but(alone=header.progress.alone + 1))
            mail = open_payload(header, held.lease.load())
            message = self.renderer.render(mail.message)
            held.confirm()
        except (UnreadableMailError, InvalidMessageError) as error:
            return policy.set_aside(header.progress, scrub(str(error)))
        except LeaseLostError:
            return None
        except StoreError as error:
            self.watch.failed("load", error, started_at)
            progress = header.progress.but(last_error=scrub(str(error)))
            return policy.later(header, progress, max(1, min(self.options.retry_delay, 10)), time.time())
        if expired := policy.without_a_relay(header, time.time()):
            return expired
        return (mail, None) if message is mail.message else (replace(mail, message=message), message.subject)

    def _call(self, job: Job, call: Call, mail: OpenedMail) -> Answer:
        header, message = job.held.header, mail.message
        owed = zip(mail.recipients, header.progress.outcomes, strict=True)
        outgoing = OutgoingMail(
            id=header.id,
            message=message,
            envelope_sender=message.envelope_sender or message.sender.email,
            recipients=tuple(address for address, outcome in owed if outcome == PENDING),
            _stamp=mail.stamp,
        )
        started_at = time.monotonic()
        job.hung_at = started_at + self.options.relay_timeout + header.size / _SLOWEST_UPLOAD
        answer = answers.call(call.route.relay, outgoing, mail.trace)
        self.reporter.relay_call(call.route.name, time.monotonic() - started_at)
        return answer

    def _conclude(self, job: Job, answer: Answer, recipients: tuple[str, ...], subject: str | None) -> bool:
        held, call, job.call = job.held, job.call, None
        assert call is not None
        progress = held.header.progress
        is_about_mail = self.routes.end(call, answer, held.header.id, progress.rebuffed_at)
        self.scheduler.relay_is_free()
        if answer.result is not None:
            progress = policy.answered(progress.but(rebuffed_at=None), recipients, answer.result)
            return self._settle(held, self._spend(held, progress), subject)

        progress = progress.but(last_error=answer.reason, doubtful=progress.doubtful or answer.may_have_arrived)
        if not is_about_mail:
            held.tried.append(call.route)
            if self._may_go_elsewhere(held, answer):
                held.header = held.header.with_progress(progress)
                return True
        is_rebuff = answer.kind is Kind.UNAVAILABLE and answer.retry_after is None
        progress = progress.but(rebuffed_at=time.time() if is_rebuff else None)
        if answer.kind is Kind.PERMANENT:
            return self._settle(held, Decision(MailState.FAILED, policy.spent(progress)), subject)
        if is_about_mail:
            return self._settle(held, self._spend(held, progress), subject)
        delay = self.options.retry_delay if answer.retry_after is None else answer.retry_after
        return self._settle(held, policy.later(held.header, progress, delay, time.time()), is_quiet=True)

    def _may_go_elsewhere(self, held: Held, answer: Answer) -> bool:
        if len(held.tried) >= len(self.routes.all) + _SPARE_TRIES:
            return False
        is_short_throttle = answer.retry_after is not None and answer.retry_after <= SHORT_WAIT
        return is_short_throttle or self.routes.wait(avoid=held.tried) == 0

    def _spend(self, held: Held, progress: Progress) -> Decision:
        return policy.after_attempt(held.header, progress, self.options, time.time(), random.uniform(-1, 1))

    def _settle(self, held: Held, decision: Decision, subject: str | None = None, *, is_quiet: bool = False) -> bool:
        if self.recorder.record(held, decision, subject):
            self.reporter.outcome(held.header, decision, is_quiet=is_quiet)
        return False
