"""Telling a broken relay from a bad mail. It holds no lock and reads no clock."""

import math

TRANSIENT_MAILS = 5
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 60
_ENOUGH_SUSPECTS = 16

# What looks like an outage may be a run of bad mails, and then the good ones behind it wait for the probes.
_QUICK_PROBES_IF_INFERRED = 32
_LONGEST_WAIT_IF_INFERRED = 8


class CircuitBreaker:
    """While a relay is paused it gets one mail at a time, as a probe: at once, then backing off to a minute."""

    def __init__(self) -> None:
        self.reason: str | None = None
        """Why the relay is paused, or None if it is not."""
        self.is_inferred = False
        """The relay never said that it is unavailable. It only failed several mails in a row."""
        self.failed_probes = 0
        """Not counting the quick ones with which an inferred pause begins."""
        self._quick_probes = 0
        self._suspects: set[str] = set()
        self._failed_at = 0.0
        self._probe_at = 0.0
        self._told_to_wait_until = 0.0
        self._is_probing = False

    @property
    def is_searching(self) -> bool:
        """Whether the relay may be sound, so that the probes are a search for a mail that it will take."""
        return self.reason is not None and self.is_inferred

    def wait(self, now: float) -> float:
        """Seconds until the relay may be called. Infinite while a probe is out."""
        if self.reason is None:
            return 0
        return math.inf if self._is_probing else max(self._probe_at - now, self._told_to_wait_until - now, 0)

    def hurry(self) -> None:
        """A mail is waiting that has never failed, and a search does not back off from such a one."""
        if self.is_searching:
            self._probe_at = min(self._probe_at, self._failed_at + _FIRST_WAIT)

    def begin_call(self) -> bool:
        """Whether this call is a probe."""
        self._is_probing = self._is_probing or self.reason is not None
        return self.reason is not None

    def end_probe(self) -> None:
        self._is_probing = False

    def alive(self, now: float) -> None:
        self._suspects.clear()
        if now >= self._told_to_wait_until:  # A call that was already under way does not lift a throttle.
            self.reason, self.failed_probes, self._quick_probes = None, 0, 0

    def transient(self, mail_id: str, reason: str, now: float, *, is_probe: bool) -> bool:
        """Whether the mail is to spend an attempt, which it does unless the relay was paused already."""
        was_paused = self.reason is not None
        self._suspect(mail_id)
        if was_paused or len(self._suspects) >= TRANSIENT_MAILS:
            self.is_inferred = self.is_inferred or not was_paused
            self._fail(reason, now, is_probe)
        return not was_paused

    def unavailable(self, mail_id: str, reason: str, retry_after: float | None, now: float, *, is_probe: bool) -> None:
        self._suspect(mail_id)
        self.is_inferred = False
        self._fail(reason, now, is_probe)
        if retry_after is not None:
            self._told_to_wait_until = max(self._told_to_wait_until, now + retry_after)

    def _suspect(self, mail_id: str) -> None:
        if len(self._suspects) < _ENOUGH_SUSPECTS:
            self._suspects.add(mail_id)

    def _fail(self, reason: str, now: float, is_probe: bool) -> None:
        self._failed_at = now
        if self.reason is None:
            self._probe_at = now
        elif is_probe and self.is_inferred and self._quick_probes < _QUICK_PROBES_IF_INFERRED:
            self._probe_at = now + _FIRST_WAIT
            self._quick_probes += 1
        elif is_probe:
            # One mail that fails again and again is weak evidence, and must not keep the next mail waiting a minute.
            doublings = min(self.failed_probes, len(self._suspects))
            longest = _LONGEST_WAIT_IF_INFERRED if self.is_inferred else _LONGEST_WAIT
            self._probe_at = now + min(_FIRST_WAIT * 2**doublings, longest)
            self.failed_probes += 1
        self.reason = reason
