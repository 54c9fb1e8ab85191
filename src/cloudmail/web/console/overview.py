"""The first page: whether mail is flowing, the backlog, the outcomes by hour and the workers."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from werkzeug.wrappers import Response

from cloudmail import QueueStats
from cloudmail.web.console.health import health_of
from cloudmail.web.console.visit import Visit

OUTCOMES = ("sent", "deferred", "failed", "expired", "cancelled")

_HOURS = 24
_PATIENCE = 3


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
