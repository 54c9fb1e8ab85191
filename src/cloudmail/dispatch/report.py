"""One log line and one count for each outcome."""

from __future__ import annotations

import logging
import threading
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cloudmail.dispatch.leases import LeasedMail
from cloudmail.dispatch.rules.policy import Decision
from cloudmail.model.progress import REFUSED
from cloudmail.model.record import MailState

if TYPE_CHECKING:
    from cloudmail.dispatch.metrics import Metrics

logger = logging.getLogger("cloudmail")

_MANY_IN_A_ROW = 20
"""A few mistyped addresses are far fewer."""
_REMEMBERED_FOR = 600
_IN_DOUBT = "it may have arrived"
_LEVELS = {
    "sent": logging.INFO,
    "deferred": logging.WARNING,
    "expired": logging.WARNING,
    "failed": logging.ERROR,
    "cancelled": logging.INFO,
}


@dataclass(frozen=True, kw_only=True)
class DrainResult:
    """What a drain did. `deferred` counts each time that a mail was tried and left for later."""

    sent: int = 0
    failed: int = 0
    expired: int = 0
    deferred: int = 0
    cancelled: int = 0


class Reporter:
    """Counts outcomes for any number of threads."""

    def __init__(self) -> None:
        self.metrics: Metrics | None = None
        self._counts: Counter[str] = Counter()
        self._returned: Counter[str] = Counter()
        self._unsent: set[str] = set()
        """The mails that have failed or been deferred since one was sent, of those for the default relays."""
        self._unsent_at = 0.0
        self._lock = threading.Lock()

    def counts(self) -> Counter[str]:
        with self._lock:
            return self._counts.copy()

    def calls_returned(self, relay: str) -> int:
        with self._lock:
            return self._returned[relay]

    def is_refused(self, now: float) -> bool:
        """Tell whether many mails in a row have just failed or been deferred."""
        with self._lock:
            if now - self._unsent_at > _REMEMBERED_FOR:
                self._unsent.clear()
            return len(self._unsent) >= _MANY_IN_A_ROW

    def outcome(self, mail: LeasedMail, decision: Decision, now: float, *, is_quiet: bool = False) -> None:
        """Count and log an outcome. Mail that waits for a paused relay `is_quiet`: the pause has one line for all."""
        header = mail.header
        outcome = "deferred" if decision.state is MailState.PENDING else decision.state.value
        with self._lock:
            self._counts[outcome] += 1
            if not mail.has_own_relay and not is_quiet:
                self._note_run(outcome, header.id, now)
        if self.metrics is not None:
            self.metrics.outcome(outcome, header.priority, now - header.due_at)
        progress = decision.progress
        refused = progress.outcomes.count(REFUSED) if outcome == "sent" else 0
        level = logging.DEBUG if is_quiet else logging.WARNING if refused else _LEVELS[outcome]
        if logger.isEnabledFor(level):
            error = progress.last_error if outcome != "sent" or refused else None
            if outcome not in ("sent", "deferred") and progress.is_in_doubt:
                error = f"{error}; {_IN_DOUBT}" if error else _IN_DOUBT
            in_part = f", but {refused} of {len(progress.outcomes)} recipients refused" if refused else ""
            wait = f", next in {decision.delay:.0f} s" if outcome == "deferred" else ""
            details = f"attempts: {progress.attempts}{wait}" + (f"; {error}" if error else "")
            fields = {"mail_id": header.id, "outcome": outcome, "attempts": progress.attempts, "error": error}
            fields |= {"tenant": header.tenant} if header.tenant else {}
            logger.log(level, "%s %s%s (%s)", outcome, header.id, in_part, details, extra=fields)

    def relay_call(self, relay: str, seconds: float) -> None:
        with self._lock:
            self._returned[relay] += 1
        if self.metrics is not None:
            self.metrics.relay_seconds.labels(relay).observe(seconds)

    def _note_run(self, outcome: str, mail_id: str, now: float) -> None:
        if outcome == "sent":
            self._unsent.clear()
        elif outcome in ("failed", "deferred"):
            self._unsent_at = now
            if len(self._unsent) < _MANY_IN_A_ROW:
                self._unsent.add(mail_id)
