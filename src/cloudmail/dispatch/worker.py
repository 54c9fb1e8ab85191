"""One mail's way from its lease, through a relay, to its recorded outcome."""

from dataclasses import dataclass, replace
from random import Random

from cloudmail.dispatch import answers, policy, rounds
from cloudmail.dispatch.answers import Answer, Kind
from cloudmail.dispatch.attempt import Attempt
from cloudmail.dispatch.bodies import Bodies
from cloudmail.dispatch.bounced import BouncedAddresses
from cloudmail.dispatch.clock import Clock
from cloudmail.dispatch.gates import Gates
from cloudmail.dispatch.leased import LeasedMail
from cloudmail.dispatch.options import Options
from cloudmail.dispatch.policy import Decision
from cloudmail.dispatch.preparing import Prepared, RenderTimeoutError, prepare
from cloudmail.dispatch.recorder import Recorder
from cloudmail.dispatch.report import Reporter
from cloudmail.dispatch.rounds import Round, Verdict
from cloudmail.dispatch.route import Route
from cloudmail.dispatch.router import Router
from cloudmail.dispatch.scheduler import Scheduler
from cloudmail.dispatch.store_health import STORE_ERRORS, StoreHealth
from cloudmail.dispatch.supervise import log_unexpected
from cloudmail.errors import InvalidMessageError, LeaseLostError, SingleMailError, UnreadableMailError
from cloudmail.model import transitions
from cloudmail.model.progress import PENDING
from cloudmail.model.record import FINAL, MailState
from cloudmail.rendering.renderer import Renderer
from cloudmail.scrub import scrub

_AFTER_A_STORE_ERROR = 5.0
_SLOWEST_UPLOAD = 100_000  # Bytes a second, below which a relay counts as hung.


@dataclass(frozen=True)
class Worker:
    """What each worker thread runs. It has no state of its own."""

    queue: str
    options: Options
    scheduler: Scheduler
    router: Router
    gates: Gates
    bodies: Bodies
    bounced: BouncedAddresses
    recorder: Recorder
    reporter: Reporter
    renderer: Renderer
    health: StoreHealth
    clock: Clock
    random: Random

    def work(self) -> None:
        """Handle mail until the shutdown, or until this thread comes back from a hung call to find its place taken."""
        while attempt := self.scheduler.take():
            self.handle(attempt)
            if attempt.is_abandoned:
                return

    def handle(self, attempt: Attempt) -> None:
        try:
            self._attempt(attempt)
        finally:
            if not attempt.is_abandoned:
                self._let_go(attempt)

    def take_over(self, attempt: Attempt) -> None:
        """Conclude an attempt whose own thread is stuck in the relay."""
        assert attempt.call is not None
        try:
            self.router.count_stuck(attempt.call.route, +1)
            self._conclude(attempt, answers.timed_out(self._time_limit(attempt.call.route)))
        finally:
            self._let_go(attempt)

    def _attempt(self, attempt: Attempt) -> None:
        mail, call = attempt.mail, attempt.call
        if self.recorder.catch_up(mail):
            return
        if attempt.is_screening:
            self._screen(attempt)
        elif decision := policy.without_a_relay(mail.header, self.clock.time()):
            self._settle(mail, decision)
        elif call is None:
            self._end_round(mail)
        elif prepared := self._prepare(attempt):
            answer = self._call(attempt, call.route, prepared)
            if prepared.content and answer.kind is Kind.ACCEPTED:
                self.bodies.keep(mail.header, prepared.content)
            del prepared  # Recording may take long, and needs none of the content.
            if attempt.is_abandoned:
                self._return_late(mail, call.route, answer)
            else:
                self._conclude(attempt, answer)

    def _screen(self, attempt: Attempt) -> None:
        mail, controls, now = attempt.mail, self.gates.controls, self.clock.time()
        try:
            decision = policy.screened(mail.header, mail.lease.summary(), controls)
        except STORE_ERRORS:
            self.recorder.record(mail, policy.later(mail.header, mail.header.progress, _AFTER_A_STORE_ERROR, now))
            return
        if decision.state is not MailState.PROCESSING:
            self._settle(mail, decision)
        elif mail.lease.is_early:
            self.recorder.record(mail, Decision(MailState.PENDING, decision.progress, max(mail.header.due_at - now, 0)))
        else:
            mail.header, mail.screened = mail.header.with_progress(decision.progress), controls.revision
            attempt.goes_again = True

    def _prepare(self, attempt: Attempt) -> Prepared | None:
        """Load the mail. None if there is to be no relay call: the mail is settled, held back or no longer ours."""
        mail, header, started_at = attempt.mail, attempt.mail.header, self.clock.monotonic()
        activity = f"load {header.id}"  # That another mail loads proves nothing: it may have needed no blob.
        try:
            if attempt.is_alone:
                self.recorder.mark_alone(mail)
            keep = bool(self.bodies.keep_for)
            prepared = prepare(
                mail, self.queue, self.renderer, self.options.time_limit(), attempt.cancellation, keep=keep
            )
            mail.confirm()
        except LeaseLostError:
            if mail.is_marked_alone:
                self.recorder.record(mail, Decision(MailState.PENDING, header.progress))
            return None
        except (UnreadableMailError, InvalidMessageError) as error:
            decision = policy.failed(header.progress, str(error))
        except STORE_ERRORS as error:
            delay = max(self.options.retry_delay, self.options.visibility_timeout)
            if not isinstance(error, SingleMailError):
                self.health.failed(activity, error, started_at)
                delay = max(1, min(self.options.retry_delay, 10))
            decision = policy.later(header, header.progress.but(last_error=scrub(str(error))), delay, self.clock.time())
        except RenderTimeoutError as error:
            decision = self._count_against(mail, str(error), min(self.options.max_attempts, policy.MAX_HUNG_RENDERS))
        except Exception as error:
            log_unexpected(error)
            reason = f"preparing the mail raised {type(error).__name__}"
            decision = self._count_against(mail, reason, self.options.max_attempts)
        else:
            self.health.ended(activity)
            if (expired := policy.without_a_relay(header, self.clock.time())) is None:
                return prepared if self._passes_gates(attempt) else None
            decision = expired
        self._settle(mail, decision)
        return None

    def _passes_gates(self, attempt: Attempt) -> bool:
        """Ask the gates again, since loading may have taken a while, and take the suppressed recipients out."""
        mail, before = attempt.mail, attempt.mail.header.progress
        if not self.gates.admits(mail):
            attempt.goes_again = True
            return False
        if not self.gates.blocklist.parts:
            return True
        assert mail.summary is not None
        progress, mail.suppressed = policy.suppressed(before, mail.summary.recipients, self.gates.blocklist)
        if progress == before:
            return True
        if PENDING in progress.outcomes:
            mail.header, attempt.goes_again = mail.header.with_progress(progress.but(last_error=mail.suppressed)), True
        else:
            self._settle(mail, Decision(*transitions.stop(progress)))
        return False

    def _call(self, attempt: Attempt, route: Route, prepared: Prepared) -> Answer:
        started_at, limit = self.clock.monotonic(), self._time_limit(route)
        with attempt.until(started_at + limit + attempt.mail.header.size / _SLOWEST_UPLOAD):
            answer = answers.call(route.relay, route.profile, prepared.outgoing, prepared.trace)
        self.reporter.relay_call(route.profile.name, self.clock.monotonic() - started_at)
        return answers.timed_out(limit, answer) if attempt.has_timed_out else answer

    def _conclude(self, attempt: Attempt, answer: Answer) -> None:
        mail, call, attempt.call = attempt.mail, attempt.call, None
        assert call is not None
        verdict = self.router.end(call, mail, answer)
        self.scheduler.look_again()
        if answer.unknown_addresses:
            self.bounced.add(answer.unknown_addresses)
        mail.round, progress = rounds.after_call(
            mail.round, mail.header.progress, answer, verdict, len(self.router.routes)
        )
        mail.header = mail.header.with_progress(progress)
        if not mail.round.goes_on:
            self._end_round(mail)
            return
        if answer.kind is Kind.ACCEPTED:  # For some, and a crash in the next call must not repeat that too.
            self.recorder.record(mail, Decision(MailState.PROCESSING, progress))
        attempt.goes_again = True

    def _end_round(self, mail: LeasedMail) -> None:
        header, now = mail.header, self.clock.time()
        if mail.round.calls:
            decision = policy.after_round(header, mail.round, self.options, now, self.random.uniform(-1, 1))
            self._settle(mail, decision, is_quiet=decision.state is MailState.PENDING and not mail.round.counts)
        elif reason := self.router.why_too_large(mail):
            self._settle(mail, policy.failed(header.progress, reason))
        else:
            is_paused = header.priority in self.gates.controls.pauses
            delay = 0 if is_paused else self.router.postponement(mail, self.options)
            self.recorder.record(mail, policy.later(header, header.progress, delay, now))

    def _return_late(self, mail: LeasedMail, route: Route, answer: Answer) -> None:
        """Of a call that was abandoned, only an acceptance still matters: it can spare a second copy."""
        self.router.count_stuck(route, -1)
        if answer.kind is Kind.ACCEPTED:
            verdict = Verdict(route.position, counts=True, relay=route.profile.name)
            late, progress = rounds.after_call(Round(), mail.header.progress, answer, verdict, len(self.router.routes))
            header = mail.header.with_progress(progress)
            self._settle(mail, policy.after_round(header, late, self.options, self.clock.time(), 0))

    def _count_against(self, mail: LeasedMail, reason: str, max_attempts: int) -> Decision:
        """Count an attempt that reached no relay."""
        header = mail.header.with_progress(mail.header.progress.but(last_error=scrub(reason)))
        options = replace(self.options, max_attempts=max_attempts)
        return policy.after_round(header, Round(counts=True), options, self.clock.time(), self.random.uniform(-1, 1))

    def _settle(self, mail: LeasedMail, decision: Decision, *, is_quiet: bool = False) -> None:
        if mail.suppressed:
            decision = policy.with_note(decision, mail.suppressed)
        if self.recorder.record(mail, decision):
            self.reporter.outcome(mail.header, decision, self.clock.time(), is_quiet=is_quiet)
            if decision.state in FINAL:
                self.bodies.erase_if_ordered(mail, decision.progress)

    def _time_limit(self, route: Route) -> float:
        return self.options.time_limit(route.profile.longest_call)

    def _let_go(self, attempt: Attempt) -> None:
        if attempt.call is not None:
            self.router.withdraw(attempt.call)
        self.scheduler.done(attempt)
