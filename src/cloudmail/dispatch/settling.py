"""From a relay's answer to a stored and reported outcome."""

from dataclasses import dataclass
from random import Random

from cloudmail.dispatch import policy, rounds
from cloudmail.dispatch.answers import Answer
from cloudmail.dispatch.bodies import Bodies
from cloudmail.dispatch.clock import Clock
from cloudmail.dispatch.gates import Gates
from cloudmail.dispatch.leased import LeasedMail
from cloudmail.dispatch.options import Options
from cloudmail.dispatch.policy import Decision
from cloudmail.dispatch.recorder import Recorder
from cloudmail.dispatch.report import Reporter
from cloudmail.dispatch.rounds import Verdict
from cloudmail.dispatch.router import Router
from cloudmail.model.record import FINAL, MailState
from cloudmail.scrub import scrub

_WHILE_IN_FLIGHT = 5.0


@dataclass(frozen=True)
class Settler:
    options: Options
    router: Router
    gates: Gates
    bodies: Bodies
    recorder: Recorder
    reporter: Reporter
    clock: Clock
    random: Random

    def add_answer(self, mail: LeasedMail, answer: Answer, verdict: Verdict) -> None:
        relays = len(self.router.routes)
        mail.round, progress = rounds.after_call(mail.round, mail.header.progress, answer, verdict, relays)
        mail.header = mail.header.with_progress(progress)

    def jitter(self) -> float:
        return self.random.uniform(-1, 1)

    def after_round(self, mail: LeasedMail, jitter: float) -> Decision:
        return policy.after_round(mail.header, mail.round, self.options, self.clock.time(), jitter)

    def end_round(self, mail: LeasedMail, decision: Decision | None = None) -> None:
        """Settle a mail that gets no further relay call now. `decision` is from `after_round`, if that was asked."""
        header = mail.header
        if mail.round.calls:
            decision = decision or self.after_round(mail, self.jitter())
            self.settle(mail, decision, is_quiet=decision.state is MailState.PENDING and not mail.round.counts)
        elif header.progress.batch and not self.router.route_of_batch(header.progress.batch):
            progress = header.progress.but(last_error=policy.BATCH_WITHOUT_ACCOUNT)
            self.settle(mail, Decision(MailState.PENDING, progress, self.options.visibility_timeout))
        elif reason := self.router.why_too_large(mail):
            self.settle(mail, policy.failed(header.progress, reason))
        elif self.gates.controls.is_paused(header):  # The store keeps it back, unless it is in flight.
            self.defer(mail, _WHILE_IN_FLIGHT if header.progress.batch else 0)
        elif refusal := self.router.refusal_of(mail):
            note = scrub(f"it waits, since other mail for its domain was refused: {refusal.reason}")
            mail.header = header.with_progress(header.progress.but(last_error=note))
            self.defer(mail, refusal.postponement(self.clock.monotonic()))
        else:
            self.defer(mail, self.router.postponement(mail, self.options))

    def defer(self, mail: LeasedMail, delay: float) -> None:
        self.recorder.record(mail, policy.later(mail.header, mail.header.progress, delay, self.clock.time()))

    def settle(self, mail: LeasedMail, decision: Decision, *, is_quiet: bool = False) -> None:
        if mail.suppressed:
            decision = policy.with_note(decision, mail.suppressed)
        if self.recorder.record(mail, decision):
            self.reporter.outcome(mail.header, decision, self.clock.time(), is_quiet=is_quiet)
            if decision.state in FINAL:
                self.bodies.erase_if_ordered(mail, decision.progress)
