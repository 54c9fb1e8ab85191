"""One mail's way from its lease, through a relay, to its recorded outcome."""

from dataclasses import dataclass
from functools import partial

from cloudmail.dispatch import answers, policy, rounds
from cloudmail.dispatch.answers import Answer, Kind
from cloudmail.dispatch.attempt import Attempt, Task
from cloudmail.dispatch.batching import Batcher
from cloudmail.dispatch.bodies import Bodies
from cloudmail.dispatch.bounced import BouncedAddresses
from cloudmail.dispatch.calling import Caller
from cloudmail.dispatch.clock import Clock
from cloudmail.dispatch.leased import LeasedMail
from cloudmail.dispatch.loading import Loader
from cloudmail.dispatch.policy import Decision
from cloudmail.dispatch.recorder import Recorder
from cloudmail.dispatch.rounds import Round, Verdict
from cloudmail.dispatch.route import Route
from cloudmail.dispatch.router import Router
from cloudmail.dispatch.scheduler import Scheduler
from cloudmail.dispatch.settling import Settler
from cloudmail.model.record import MailState


@dataclass(frozen=True)
class Worker:
    """What each worker thread runs. It has no state of its own."""

    scheduler: Scheduler
    router: Router
    loader: Loader
    caller: Caller
    settler: Settler
    batcher: Batcher
    bodies: Bodies
    bounced: BouncedAddresses
    recorder: Recorder
    clock: Clock

    def work(self) -> None:
        """Handle mail until the shutdown, or until this thread comes back from a hung call to find its place taken."""
        attempt = None
        while attempt := attempt or self.scheduler.take():
            self.handle(attempt)
            if attempt.is_abandoned:
                return
            attempt = attempt.successor

    def handle(self, attempt: Attempt) -> None:
        """Work on one attempt. The caller goes on with its `successor`, if it then has one."""
        try:
            if attempt.task is Task.SEND_BATCH:
                self.batcher.send(attempt)
            elif attempt.task is Task.REPEAT_BATCH:
                self.batcher.repeat(attempt)
            elif attempt.task is Task.CHECK_BATCH:
                self.batcher.check(attempt)
            else:
                self._attempt(attempt)
        except Exception:
            if attempt.successor:
                self._let_go(attempt.successor)
            raise
        finally:
            if not attempt.is_abandoned:
                self._let_go(attempt)

    def take_over(self, attempt: Attempt) -> None:
        """Conclude an attempt whose own thread is stuck in the relay."""
        assert attempt.call is not None
        try:
            self.router.count_stuck(attempt.call.route, +1)
            answer = answers.timed_out(self.caller.time_limit(attempt.call.route))
            (self._conclude if attempt.in_call is None else self.batcher.conclude_all)(attempt, answer)
        finally:
            self._let_go(attempt)

    def _attempt(self, attempt: Attempt) -> None:
        mail, call = attempt.mail, attempt.call
        if self.recorder.catch_up(mail):
            return
        awaits_its_batch = call is None and mail.header.progress.batch is not None
        if attempt.task is Task.SCREEN:
            self.loader.screen(attempt)
        elif not awaits_its_batch and (decision := policy.without_a_relay(mail.header, self.clock.time())):
            self.settler.settle(mail, decision)
        elif call is None:
            self.settler.end_round(mail)
        elif prepared := self.loader.load(attempt):
            relay = partial(answers.call, call.route.relay, call.route.profile, prepared.outgoing, prepared.trace)
            answer = self.caller.call(attempt, call.route, mail.header.size, relay)
            if prepared.content and answer.kind is Kind.ACCEPTED:
                self.bodies.keep(mail.header, prepared.content)
            del prepared, relay  # Recording may take long, and needs none of the content.
            if attempt.is_abandoned:
                self._return_late(mail, call.route, answer)
            else:
                self._conclude(attempt, answer)

    def _conclude(self, attempt: Attempt, answer: Answer) -> None:
        mail = attempt.mail
        self.settler.add_answer(mail, answer, self.caller.end(attempt, mail, answer))
        if answer.unknown_addresses:
            self.bounced.add(answer.unknown_addresses)
        if not mail.round.goes_on:
            decision = self.settler.after_round(mail, self.settler.jitter())
            if mail.is_marked and not attempt.is_abandoned:
                self._take_successor(attempt, decision)
            self.settler.end_round(mail, decision)
            return
        if answer.kind is Kind.ACCEPTED:  # For some, and a crash in the next call must not repeat that too.
            self.recorder.record(mail, Decision(MailState.PROCESSING, mail.header.progress))
        attempt.goes_again = True

    def _take_successor(self, attempt: Attempt, decision: Decision) -> None:
        """Take the thread's next campaign mail now, so that its mark costs no commit of its own."""
        successor = attempt.successor = self.scheduler.take_successor()
        if successor and successor.needs_mark:
            successor.is_mark_stored = self.recorder.mark_with(successor.mail, attempt.mail, decision)

    def _return_late(self, mail: LeasedMail, route: Route, answer: Answer) -> None:
        """Of a call that was abandoned, only an acceptance still matters: it can spare a second copy."""
        if answer.kind is Kind.ACCEPTED:
            verdict = Verdict(route.position, counts=True, relay=route.profile.name)
            late, progress = rounds.after_call(Round(), mail.header.progress, answer, verdict, len(self.router.routes))
            header = mail.header.with_progress(progress)
            self.settler.settle(mail, policy.after_round(header, late, self.settler.options, self.clock.time(), 0))

    def _let_go(self, attempt: Attempt) -> None:
        if attempt.call is not None:
            self.router.withdraw(attempt.call)
        try:
            if attempt.goes_again and attempt.mail.is_marked:
                self.recorder.unmark(attempt.mail)
        finally:
            self.scheduler.done(attempt)
