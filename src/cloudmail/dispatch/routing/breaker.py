"""The circuit breakers of a relay that is unavailable, and of the domains that it refuses. No lock, and no clock."""

import math
from dataclasses import dataclass

_ENOUGH_MAILS = 16
_FOR_OTHER_DOMAINS = 1, 5
"""The shortest and the longest time between probes with mail for a domain that has not been refused."""
_A_BLIP = 2
_FIRST_DOMAIN_WAIT, _LONGEST_DOMAIN_WAIT = 0.25, 60
_LONGEST_POSTPONEMENT = 300
_FORGOTTEN_AFTER = 2 * _LONGEST_POSTPONEMENT
_MOST_DOMAINS = 1000


class CircuitBreaker:
    """An open circuit lets one mail through at a time, as a probe: at once, then backing off to a minute.

    If the refusal may concern one domain alone, mail for other domains is worth a probe every second or so.
    """

    def __init__(self, first_wait: float, longest_wait: float) -> None:
        self._first_wait = first_wait
        self._longest_wait = longest_wait
        self.reason: str | None = None
        """Why the circuit is open, or None if it is closed."""
        self.is_throttled = False
        """The provider named a wait when it last opened the circuit, so it is alive."""
        self.may_be_one_domain = False
        self.failed_probes = 0
        self._opened_at = self._other_domain_at = 0.0
        self._mails: set[str] = set()
        self._probe_at = 0.0
        self._told_to_wait_until = 0.0
        self._is_probing = False

    def wait(self, now: float) -> float:
        """Return the seconds until the relay may be called. They are infinite while a probe is out."""
        if self.reason is None:
            return 0
        probe_at = self._other_domain_at if self.may_be_one_domain else self._probe_at
        return math.inf if self._is_probing else max(probe_at - now, self._told_to_wait_until - now, 0)

    def backoff(self, now: float) -> float:
        """As `wait`, for mail to a domain that has been refused."""
        return max(self.wait(now), self._probe_at - now)

    def looks_for_other_domains(self, now: float) -> bool:
        """Tell whether the refused domains' mail should make way. Through a blip it is better held."""
        return self.may_be_one_domain and now - self._opened_at > _A_BLIP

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
            self.reason, self.may_be_one_domain, self.failed_probes = None, False, 0
            self._mails.clear()

    def open(
        self,
        mail_id: str,
        reason: str,
        retry_after: float | None,
        now: float,
        *,
        is_probe: bool,
        may_be_one_domain: bool = False,
    ) -> None:
        """Note that the relay was unavailable for this mail."""
        if len(self._mails) < _ENOUGH_MAILS:
            self._mails.add(mail_id)
        if self.reason is None:
            self._opened_at = self._probe_at = self._other_domain_at = now
        elif is_probe:
            # One mail that fails again and again is weak evidence, and must not keep the next mail waiting a minute.
            doublings = min(self.failed_probes, len(self._mails))
            self._probe_at = now + min(self._first_wait * 2**doublings, self._longest_wait)
            shortest, longest = _FOR_OTHER_DOMAINS
            self._other_domain_at = now + min(max(self.failed_probes / 60, shortest), longest)
            self.failed_probes += 1
        if retry_after is not None:
            self._told_to_wait_until = max(self._told_to_wait_until, now + retry_after)
        self.reason, self.is_throttled = reason, retry_after is not None
        self.may_be_one_domain = may_be_one_domain


@dataclass
class RefusedDomain:
    """Mail for it is put back without a call, but for a probe now and then."""

    reason: str
    since: float
    accepted_at: float
    """When the relay had last accepted a mail, as this one was first refused. Only a later one clears the relay."""
    probe_at: float

    def probed(self, now: float) -> None:
        self.probe_at = now + min(max((now - self.since) / 2, _FIRST_DOMAIN_WAIT), _LONGEST_DOMAIN_WAIT)

    def postponement(self, now: float) -> float:
        """Hide mail for longer than the refusals have lasted, so that a worker gets past all of it."""
        return min(max(2 * (now - self.since), 1), _LONGEST_POSTPONEMENT)


class RefusedDomains(dict[str, RefusedDomain]):
    """By the domains of a mail's recipients."""

    def add(self, domains: str, reason: str, accepted_at: float, now: float) -> None:
        self.setdefault(domains, RefusedDomain(reason, now, accepted_at, now)).probed(now)
        if len(self) > _MOST_DOMAINS:
            del self[next(iter(self))]

    def forget_old(self, now: float) -> None:
        if self and now - self[first := next(iter(self))].probe_at > _FORGOTTEN_AFTER:
            del self[first]
