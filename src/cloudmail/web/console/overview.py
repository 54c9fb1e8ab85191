"""The first page: whether mail is flowing and if not why, the backlog, the outcomes by hour and the workers."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from werkzeug.wrappers import Response

from cloudmail import QueueStats
from cloudmail.model.header import PRIORITIES
from cloudmail.web.console.visit import Visit
from cloudmail.web.console.words import count, duration

OUTCOMES = ("sent", "deferred", "failed", "expired", "cancelled")

_HOURS = 24
_PATIENCE = 3
_LATE_AFTER = 300
_MANY = 5
_RECENT = timedelta(hours=2)


@dataclass(frozen=True)
class Chart:
    hours: Mapping[datetime, Counter[str]]
    totals: Counter[str]
    top: int
    """The count at the top of the axis."""


def page(visit: Visit) -> Response:
    if (stats := visit.stats(_PATIENCE)) is None:
        return visit.render("overview.html", stats=None)
    now = datetime.now(UTC)
    return visit.render(
        "overview.html", stats=stats, health=health_of(stats, now), chart=_chart(stats, now), outcomes=OUTCOMES
    )


def _chart(stats: QueueStats, now: datetime) -> Chart:
    counts = {hour.start: hour.counts for hour in stats.hours}
    this_hour = now.replace(minute=0, second=0, microsecond=0)
    starts = (this_hour - timedelta(hours=back) for back in reversed(range(_HOURS)))
    hours = {start: Counter(counts.get(start, {})) for start in starts}
    most = max(each.total() for each in hours.values())
    round_numbers = (step * 10**power for power in range(len(str(most)) + 1) for step in (2, 4, 6, 8, 10))
    return Chart(hours, sum(hours.values(), Counter()), next(top for top in round_numbers if top >= most))


@dataclass(frozen=True)
class Finding:
    """`advice` has its commands in backticks. `page` is where to act on it, and `detail` is in a provider's words."""

    level: Literal["stopped", "warning"]
    title: str
    advice: str
    detail: str = ""
    page: str | None = None
    campaign: str | None = None
    """A paused one, to offer for resuming."""


@dataclass(frozen=True)
class Health:
    level: Literal["stopped", "warning", "flowing"]
    headline: str
    findings: list[Finding]


def health_of(stats: QueueStats, now: datetime) -> Health:
    findings = [*_of_workers(stats), *_of_pauses(stats), *_of_relays(stats), *_of_quotas(stats)]
    is_explained = bool(stats.pauses) or any(finding.level == "stopped" for finding in findings)
    if not is_explained and (stats.oldest_due_seconds or 0) > _LATE_AFTER:
        findings.append(
            Finding(
                "warning",
                f"The oldest due mail has waited {duration(stats.oldest_due_seconds or 0)}",
                "That is usual during a campaign, which lets other mail go first. Otherwise add workers or threads, "
                "or raise the relay's `?rate=`.",
            )
        )
    recent = sum((Counter(hour.counts) for hour in stats.hours if hour.start > now - _RECENT), Counter[str]())
    findings = sorted([*findings, *_of_outcomes(recent)], key=lambda finding: finding.level != "stopped")
    if findings and findings[0].level == "stopped":
        return Health("stopped", "Mail is not flowing", findings)
    if not stats.workers and stats.oldest_due_seconds is None:
        return Health("warning", "No mail is due", findings)
    if not stats.workers or (recent["deferred"] >= _MANY and not recent["sent"]):
        return Health("warning", "Mail may not be flowing", findings)
    return (
        Health("warning", "Mail is flowing, but some is held up", findings)
        if findings
        else Health("flowing", "Mail is flowing", [])
    )


def _of_workers(stats: QueueStats) -> Iterator[Finding]:
    if stats.workers is None:
        yield Finding("warning", "Workers cannot report to this store", "CLOUDMAIL_TABLE=false turns its table off.")
    elif not stats.workers:
        yield Finding(
            "warning" if stats.oldest_due_seconds is None else "stopped",
            "No worker is running",
            "Start `cloudmail-dispatch` for this queue. Mail waits safely until then. "
            "A worker that cron starts shows here only while it runs.",
        )


def _of_pauses(stats: QueueStats) -> Iterator[Finding]:
    if len(stats.pauses) == len(PRIORITIES):
        yield Finding("stopped", "The whole queue is paused", "Resume it under Backlog when it is safe to send.")
    elif paused := [priority for priority in PRIORITIES if priority in stats.pauses]:
        title = f"Mail of {' and '.join(paused)} priority is paused"
        yield Finding("warning", title, "Other mail is not affected. Resume it under Backlog when it is safe to send.")
    for name in stats.paused_campaigns:
        yield Finding("warning", f"The campaign {name} is paused", "Other mail is not affected.", campaign=name)


def _of_relays(stats: QueueStats) -> Iterator[Finding]:
    relays = [relay for worker in stats.workers or () for relay in worker.relays]
    are_all_paused = all(relay.paused for relay in relays)
    for name, reason in {relay.name: relay.paused for relay in relays if relay.paused}.items():
        meanwhile = "Mail waits" if are_all_paused else "Mail goes through the others"
        yield Finding(
            "stopped" if are_all_paused else "warning",
            f"The relay {name} is not taking mail",
            f"Check it with `cloudmail doctor`. {meanwhile}, and workers keep trying it.",
            reason,
        )


def _of_quotas(stats: QueueStats) -> Iterator[Finding]:
    """Quotas are of the whole store, so only those of this queue's relays count."""
    usable = {relay.name for worker in stats.workers or () for relay in worker.relays if not relay.paused}
    quotas = [quota for quota in stats.quotas if quota.relay in usable]
    used_up = {quota.relay for quota in quotas if quota.used >= quota.quota}
    for quota in quotas:
        advice = f"It frees up over {duration(quota.window_seconds)}. To send sooner, raise `?quota=` or add a relay."
        if quota.relay in used_up:
            yield Finding(
                "stopped" if used_up == usable else "warning", f"The quota of {quota.relay} is used up", advice
            )
        elif quota.used >= quota.quota * 0.9 and stats.waiting["low"]:
            yield Finding("warning", f"The last tenth of the quota of {quota.relay} is closed to low priority", advice)


def _of_outcomes(recent: Counter[str]) -> Iterator[Finding]:
    """Deferrals alone may all be of one mail, so only failures can show that nothing goes."""
    if (refused := recent["failed"] + recent["deferred"]) >= _MANY and refused > recent["sent"]:
        yield Finding(
            "stopped" if recent["failed"] >= _MANY and not recent["sent"] else "warning",
            f"In the last two hours {count(refused, 'attempt')} failed, and {count(recent['sent'])} went",
            "See what the relays answered.",
            page="failures",
        )
