"""The evidence against a relay whose refusals do not say who is at fault. It is a value, and reads no clock.

Only first tries are evidence, or a backlog of deferred mail would keep a sound relay suspect. Workers share the
evidence through the store. Their clocks differ, so each event is stamped later than all that its worker knew of.
"""

from typing import Self

from msgspec import Struct, structs

from cloudmail.model.progress import Time

ENOUGH_FIRST_TRIES = 5
LAPSES_AFTER = 2 * 3600

_SHORTEST_PROBE_INTERVAL = 0.25
_LONGEST_PROBE_INTERVAL = 60
_INSTANT = 1e-6


class Suspicion(Struct, frozen=True, omit_defaults=True):
    """A relay is suspect once it has refused the first tries of five mails, with no acceptance between them."""

    first_tries: dict[str, Time] = {}
    """When each of the latest was refused, by mail id."""
    since: Time = 0
    """When they became enough."""
    reason: str = ""
    refused_at: Time = 0
    accepted_at: Time = 0
    cleared_at: Time = 0
    """Evidence up to this time is void, since the relay accepted a mail or long refused none."""
    probed_at: Time = 0

    def is_suspect(self, now: float) -> bool:
        return len(self.first_tries) >= ENOUGH_FIRST_TRIES and not self.has_lapsed(now)

    def has_lapsed(self, now: float) -> bool:
        return bool(self.first_tries) and now - self.refused_at >= LAPSES_AFTER

    def is_probe_due(self, now: float, jitter: float) -> bool:
        """Space probes by a quarter of the suspicion's age, up to a minute. `jitter`, 0 to 1, keeps workers apart."""
        interval = min(max((now - self.since) / 4, _SHORTEST_PROBE_INTERVAL), _LONGEST_PROBE_INTERVAL)
        return abs(now - self.probed_at) >= interval * (1 + jitter / 5)  # A clock far ahead must not stop the probes.

    def after_probe(self, now: float) -> Self:
        return structs.replace(self, probed_at=now)

    def after_acceptance(self, now: float) -> Self:
        at = max(now, self.refused_at, self.cleared_at)
        return type(self)(accepted_at=at, cleared_at=at)

    def after_refusal(self, mail_id: str, reason: str, now: float, *, is_first_try: bool) -> Self:
        """Add an unclear or unanswered call. A repeat is no evidence, but keeps what there is from lapsing."""
        at = max(now, self.cleared_at + _INSTANT, self.refused_at + _INSTANT)
        return self.merged(
            type(self)(
                first_tries={mail_id: at} if is_first_try else {},
                reason=reason,
                refused_at=at,
                cleared_at=self.refused_at if self.has_lapsed(now) else 0,
            )
        )

    def merged(self, other: "Suspicion") -> Self:
        """Combine what two workers know. The result is the same in either order, and merging again changes nothing."""
        cleared_at = max(self.cleared_at, other.cleared_at)
        refusals = sorted((at, mail_id) for each in (self, other) for mail_id, at in each.first_tries.items())
        by_mail = {mail_id: at for at, mail_id in refusals if at > cleared_at}
        latest = sorted((at, mail_id) for mail_id, at in by_mail.items())[-ENOUGH_FIRST_TRIES:]
        refused_at, reason = max((self.refused_at, self.reason), (other.refused_at, other.reason))
        since = 0.0
        if len(latest) >= ENOUGH_FIRST_TRIES:
            since = min((each.since for each in (self, other) if each.since > cleared_at), default=latest[-1][0])
        return type(self)(
            first_tries={mail_id: at for at, mail_id in latest},
            since=since,
            reason=reason if latest else "",
            refused_at=refused_at,
            accepted_at=max(self.accepted_at, other.accepted_at),
            cleared_at=cleared_at,
            probed_at=max(self.probed_at, other.probed_at),
        )
