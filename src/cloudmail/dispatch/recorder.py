"""Getting a decision into the store, however long the store is away."""

import logging
import threading
import time

from cloudmail.dispatch.leased import LeasedMail
from cloudmail.dispatch.policy import Decision, has_new_acceptance
from cloudmail.dispatch.store_health import STORE_ERRORS, StoreHealth
from cloudmail.dispatch.unrecorded import Unrecorded
from cloudmail.errors import LeaseLostError
from cloudmail.model.record import MailState

logger = logging.getLogger("cloudmail")

_RETRY_EVERY = 0.25
_TRY_FOR = 30


class Recorder:
    def __init__(self, watch: StoreHealth, unrecorded: Unrecorded, stopping: threading.Event) -> None:
        self.giving_up = threading.Event()
        self._watch = watch
        self._unrecorded = unrecorded
        self._stopping = stopping

    def catch_up(self, held: LeasedMail) -> bool:
        """A mail whose lease was lost comes back, and must not go again to those whom we know to have it.

        True if that is everyone. The ending is then stored, and was reported when the relay accepted the mail.
        """
        before, held.header = held.header, self._unrecorded.added_to(held.header)
        is_done = held.header.progress.is_delivered and not before.progress.is_delivered
        if is_done:
            self.record(held, Decision(MailState.SENT, held.header.progress))
        return is_done

    def record(self, held: LeasedMail, decision: Decision, subject: str | None = None) -> bool:
        """False if nothing has come of the decision, so that the mail's next holder will make it anew.

        An acceptance is tried until it is stored. The thread takes no other mail meanwhile, which bounds duplicates.
        """
        header, started_at = held.lease.header, time.monotonic()
        if was_accepted := has_new_acceptance(header, decision.progress):
            self._unrecorded.remember(header, decision.progress)
        while True:
            try:
                _write(held, decision, subject)
            except LeaseLostError:
                self._watch.worked("record")
                extra = {"mail_id": header.id}
                logger.info("the lease on %s was lost before its outcome was stored", header.id, extra=extra)
                return was_accepted
            except STORE_ERRORS as error:
                self._watch.failed("record", error, started_at)
                is_out_of_time = self._stopping.is_set() or time.monotonic() - started_at > _TRY_FOR
                if (is_out_of_time and not was_accepted) or self.giving_up.wait(_RETRY_EVERY):
                    return was_accepted
            else:
                self._watch.worked("record")
                self._unrecorded.forget(header, decision.progress)
                return True


def _write(held: LeasedMail, decision: Decision, subject: str | None) -> None:
    if decision.state is MailState.PENDING:
        held.lease.release(decision.progress, decision.delay)
    else:
        held.lease.finish(decision.state, decision.progress, subject)
