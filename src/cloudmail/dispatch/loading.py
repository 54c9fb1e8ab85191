"""A mail's way up to a relay call: the operator's rules, loading, and the gates once more."""

from dataclasses import dataclass, replace
from functools import partial

from cloudmail.dispatch import policy
from cloudmail.dispatch.attempt import Attempt
from cloudmail.dispatch.clock import Clock
from cloudmail.dispatch.gates import Gates
from cloudmail.dispatch.leased import LeasedMail
from cloudmail.dispatch.options import Options
from cloudmail.dispatch.policy import Decision
from cloudmail.dispatch.preparing import Prepared, RenderTimeoutError, prepare
from cloudmail.dispatch.recorder import Recorder
from cloudmail.dispatch.rounds import Round
from cloudmail.dispatch.settling import Settler
from cloudmail.dispatch.store_health import STORE_ERRORS, StoreHealth
from cloudmail.dispatch.supervise import log_unexpected
from cloudmail.errors import InvalidMessageError, LeaseLostError, SingleMailError, UnreadableMailError
from cloudmail.features.campaigns.files import FileCache
from cloudmail.model.progress import PENDING
from cloudmail.model.record import MailState
from cloudmail.rendering.renderer import Renderer
from cloudmail.scrub import scrub

AFTER_A_STORE_ERROR = 5.0


@dataclass(frozen=True)
class Loader:
    queue: str
    options: Options
    gates: Gates
    files: FileCache
    renderer: Renderer
    settler: Settler
    recorder: Recorder
    health: StoreHealth
    clock: Clock

    def screen(self, attempt: Attempt) -> None:
        """Read whom the mail is for, and apply the operator's rules."""
        mail, controls, now = attempt.mail, self.gates.controls, self.clock.time()
        try:
            summary = mail.lease.summary()
        except STORE_ERRORS:
            self.settler.defer(mail, AFTER_A_STORE_ERROR)
            return
        mail.recipients = summary.recipients
        decision = policy.screened(mail.header, summary, mail.lease.stored_at, controls)
        if decision.state is not MailState.PROCESSING:
            self.settler.settle(mail, decision)
        elif mail.lease.is_early:
            self.recorder.record(mail, Decision(MailState.PENDING, decision.progress, max(mail.header.due_at - now, 0)))
        else:
            mail.header, mail.screened = mail.header.with_progress(decision.progress), controls.revision
            attempt.goes_again = True

    def load(self, attempt: Attempt) -> Prepared | None:
        """Load the mail. None if there is to be no relay call: the mail is settled, held back or no longer ours."""
        mail, header, started_at = attempt.mail, attempt.mail.header, self.clock.monotonic()
        activity = f"load {header.id}"  # That another mail loads proves nothing: it may have needed no blob.
        try:
            if attempt.needs_mark:
                self.recorder.mark(mail)
            if attempt.is_alone:
                self.recorder.mark_alone(mail)
            keep = bool(self.settler.bodies.keep_for)
            prepared = prepare(
                mail, self.queue, self.files, self.renderer, self.options.time_limit(), attempt.cancellation, keep=keep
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
        self.settler.settle(mail, decision)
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
        progress, mail.suppressed = policy.suppressed(
            before, mail.summary.recipients, partial(self.gates.why_suppressed, mail)
        )
        if progress == before:
            return True
        if PENDING in progress.outcomes:
            mail.header, attempt.goes_again = mail.header.with_progress(progress.but(last_error=mail.suppressed)), True
        else:
            self.settler.settle(mail, policy.for_nobody(before, progress))
        return False

    def _count_against(self, mail: LeasedMail, reason: str, max_attempts: int) -> Decision:
        """Count an attempt that reached no relay."""
        header = mail.header.with_progress(mail.header.progress.but(last_error=scrub(reason)))
        options = replace(self.options, max_attempts=max_attempts)
        return policy.after_round(header, Round(counts=True), options, self.clock.time(), self.settler.jitter())
