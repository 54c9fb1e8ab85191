"""Getting a decision into the store, however long the store is away."""

import logging
import threading
import time

from cloudmail.dispatch.held import Held
from cloudmail.dispatch.outage import StoreWatch
from cloudmail.dispatch.policy import Decision
from cloudmail.errors import LeaseLostError, StoreError
from cloudmail.mail.progress import SENT, Progress
from cloudmail.mail.stored import Header
from cloudmail.records import MailState

logger = logging.getLogger("cloudmail")

RETRY_EVERY = 0.25
_REMEMBERED = 10_000
_TRY_FOR = 30


class Recorder:
    def __init__(self, watch: StoreWatch) -> None:
        self.giving_up = threading.Event()
        self._watch = watch
        self._unrecorded: dict[tuple[str, float], Progress] = {}
        self._lock = threading.Lock()

    def recall(self, header: Header) -> Header:
        """A mail whose lease was lost comes back, and must not go again to those whom we know to have it."""
        known = self._unrecorded.get(_key(header))
        return header if known is None else header.with_progress(header.progress.with_accepted(known))

    def record(self, held: Held, decision: Decision, subject: str | None = None) -> bool:
        """False if nothing has come of the decision, so that the mail's next holder will make it anew.

        An acceptance is tried until it is stored. The thread takes no other mail meanwhile, which bounds duplicates.
        """
        header, progress = held.lease.header, decision.progress
        was_accepted = progress.outcomes.count(SENT) > header.progress.outcomes.count(SENT)
        if was_accepted:
            self._remember(header, progress)
        started_at = time.monotonic()
        while True:
            try:
                if decision.state is MailState.PENDING:
                    held.lease.release(progress, decision.delay)
                else:
                    held.lease.finish(decision.state, progress, subject)
            except LeaseLostError:
                self._watch.worked("record")
                logger.info(
                    "the lease on %s was lost before its outcome was stored", header.id, extra={"mail_id": header.id}
                )
                return was_accepted
            except StoreError as error:
                self._watch.failed("record", error, started_at)
                is_hopeless = not was_accepted and time.monotonic() - started_at > _TRY_FOR
                if is_hopeless or self.giving_up.wait(RETRY_EVERY):
                    return False
            else:
                self._watch.worked("record")
                with self._lock:
                    self._unrecorded.pop(_key(header), None)
                return True

    def _remember(self, header: Header, progress: Progress) -> None:
        with self._lock:
            self._unrecorded[_key(header)] = progress
            if len(self._unrecorded) > _REMEMBERED:
                del self._unrecorded[next(iter(self._unrecorded))]


def _key(header: Header) -> tuple[str, float]:
    """An id alone is not enough: an idempotency key can be used again once its record has been purged."""
    return header.id, header.created_at
