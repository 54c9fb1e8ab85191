"""Getting a decision into the store, however long the store is unavailable."""

import logging
from contextlib import suppress
from dataclasses import dataclass

from cloudmail.dispatch import policy
from cloudmail.dispatch.clock import Clock
from cloudmail.dispatch.leased import LeasedMail
from cloudmail.dispatch.policy import Decision
from cloudmail.dispatch.shutdown import Shutdown
from cloudmail.dispatch.store_health import STORE_ERRORS, StoreHealth
from cloudmail.dispatch.unrecorded import Unrecorded
from cloudmail.errors import LeaseLostError, SingleMailError
from cloudmail.model.record import MailState
from cloudmail.stores.base import Settlement, Store

logger = logging.getLogger("cloudmail")

_RETRY_EVERY = 0.25
_TRY_FOR = 30


@dataclass(frozen=True)
class Recorder:
    """Writes outcomes through their leases, for any number of threads."""

    store: Store
    health: StoreHealth
    unrecorded: Unrecorded
    shutdown: Shutdown
    clock: Clock

    def catch_up(self, mail: LeasedMail) -> bool:
        """Add what we know of a mail that has come back after its lease was lost, so that nobody gets it twice.

        True if everyone has it. The ending is then stored, and was reported when the relay accepted the mail.
        """
        before, mail.header = mail.header, self.unrecorded.added_to(mail.header)
        is_done = mail.header.progress.is_delivered and not before.progress.is_delivered
        if is_done:
            self.record(mail, Decision(MailState.SENT, mail.header.progress))
        return is_done

    def mark(self, mail: LeasedMail) -> None:
        """Store that a relay call begins for a campaign's mail, so that a crash from now on leaves it in doubt."""
        mail.header = mail.header.with_progress(policy.marked(mail.header.progress))
        mail.renew(mail.header.progress)

    def mark_with(self, mail: LeasedMail, previous: LeasedMail, decision: Decision) -> bool:
        """Do as `mark`, in the commit that stores the outcome of the thread's previous mail. False if it has not."""
        mail.header = mail.header.with_progress(policy.marked(mail.header.progress))
        both = [
            Settlement(previous.lease, decision.state, decision.progress, decision.delay),
            Settlement(mail.lease, MailState.PROCESSING, mail.header.progress, mail.timeout),
        ]
        with suppress(*STORE_ERRORS):  # `record` follows, and outlasts an outage.
            return mail.lease in self.store.write_ahead(both)
        return False

    def unmark(self, mail: LeasedMail) -> None:
        """Store that a marked mail is only held again, before its thread marks another."""
        progress = mail.header.progress.but(only_held=True)
        self.record(mail, Decision(MailState.PROCESSING, progress))
        mail.header = mail.header.with_progress(progress)

    def mark_alone(self, mail: LeasedMail) -> None:
        """Store that the mail is handled alone, so that a crash from now on counts against it."""
        progress = mail.header.progress
        self.unrecorded.remember(mail.header, progress)
        mail.is_marked_alone = True
        mail.renew(progress.but(alone=progress.alone + 1))
        if self.shutdown.has_begun:
            self.unmark_alone(mail)

    def unmark_alone(self, mail: LeasedMail) -> None:
        """Take the mark back, since a process that was told to stop may be killed through no fault of the mail."""
        with suppress(LeaseLostError, *STORE_ERRORS):
            mail.renew(mail.header.progress)

    def record(self, mail: LeasedMail, decision: Decision) -> bool:
        """Store the decision. False if nothing has come of it, so that the mail's next holder will make it anew.

        An acceptance is tried until it is stored. The thread takes no other mail meanwhile, which bounds duplicates.
        So is the outcome of a mail that is marked or was handled alone, or the outage would pass for a crash.
        """
        header, started_at = mail.lease.header, self.clock.monotonic()
        if was_accepted := policy.has_new_acceptance(header.progress, decision.progress):
            self.unrecorded.remember(header, decision.progress)
        while True:
            try:
                is_stored = self._write(mail, decision)
            except SingleMailError as error:
                logger.warning("the outcome of %s was not stored: %s", header.id, error, extra={"mail_id": header.id})
                return was_accepted
            except STORE_ERRORS as error:
                self.health.failed("record", error, started_at)
                is_out_of_time = self.shutdown.has_begun or self.clock.monotonic() - started_at > _TRY_FOR
                may_give_up = is_out_of_time and not was_accepted and not (mail.is_marked_alone or mail.is_marked)
                if may_give_up or self.shutdown.ends_within(_RETRY_EVERY):
                    return was_accepted
            else:
                self.health.worked("record")
                if is_stored:
                    self.unrecorded.forget(header, decision.progress)
                return is_stored or was_accepted

    def _write(self, mail: LeasedMail, decision: Decision) -> bool:
        """False if the lease was lost."""
        mail_id = mail.header.id
        try:
            if decision.state is MailState.PROCESSING:
                mail.renew(decision.progress)
            elif decision.state is MailState.PENDING:
                mail.lease.release(decision.progress, decision.delay)
            else:
                mail.lease.finish(decision.state, decision.progress, mail.summary)
        except LeaseLostError:
            if mail.is_marked_alone:
                self._revive_if_blamed(mail_id)
            logger.info("the lease on %s was lost before its outcome was stored", mail_id, extra={"mail_id": mail_id})
            return False
        return True

    def _revive_if_blamed(self, mail_id: str) -> None:
        """Retry the mail if another worker has failed it, taking our lapsed lease for a crash."""
        if (record := self.store.status(mail_id)) and record.last_error == policy.CRASHED:
            self.store.retry(mail_id)
