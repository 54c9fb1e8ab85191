"""The circuit breaker of a relay that is at fault for certain. It holds no lock and reads no clock."""

import math

_FIRST_WAIT = 0.25
_LONGEST_WAIT = 60
_ENOUGH_MAILS = 16


class CircuitBreaker:
    """An open circuit lets one mail through at a time, as a probe: at once, then backing off to a minute."""

    def __init__(self) -> None:
        self.reason: str | None = None
        """Why the circuit is open, or None if it is closed."""
        self.is_throttled = False
        """The provider named a wait when it last opened the circuit, so it is alive."""
        self.failed_probes = 0
        self._mails: set[str] = set()
        self._probe_at = 0.0
        self._told_to_wait_until = 0.0
        self._is_probing = False

    def wait(self, now: float) -> float:
        """Return the seconds until the relay may be called. They are infinite while a probe is out."""
        if self.reason is None:
            return 0
        return math.inf if self._is_probing else max(self._probe_at - now, self._told_to_wait_until - now, 0)

    def is_told_to_wait(self, now: float) -> bool:
        """Tell whether the provider has named a wait, which not even urgent mail may cut short."""
        return now < self._told_to_wait_until

    def begin_call(self, now: float) -> bool:
        """Note that a call starts, and tell whether it is the probe. If it is, `end_probe` must follow."""
        is_probe = self.reason is not None and self.wait(now) == 0
        self._is_probing |= is_probe
        return is_probe

    def end_probe(self) -> None:
        self._is_probing = False

    def close(self, now: float) -> None:
        """Note an answer about a mail, which shows a live relay. A call that was under way lifts no named wait."""
        if self.reason is not None and not self.is_told_to_wait(now):
            self.reason, self.failed_probes = None, 0
            self._mails.clear()

    def open(self, mail_id: str, reason: str, retry_after: float | None, now: float, *, is_probe: bool) -> None:
        """Note that the relay was unavailable for this mail."""
        if len(self._mails) < _ENOUGH_MAILS:
            self._mails.add(mail_id)
        if self.reason is None:
            self._probe_at = now
        elif is_probe:
            # One mail that fails again and again is weak evidence, and must not keep the next mail waiting a minute.
            doublings = min(self.failed_probes, len(self._mails))
            self._probe_at = now + min(_FIRST_WAIT * 2**doublings, _LONGEST_WAIT)
            self.failed_probes += 1
        if retry_after is not None:
            self._told_to_wait_until = max(self._told_to_wait_until, now + retry_after)
        self.reason, self.is_throttled = reason, retry_after is not None
