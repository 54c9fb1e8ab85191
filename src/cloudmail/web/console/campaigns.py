"""The campaigns and how far each has got."""

import time
from dataclasses import dataclass
from functools import partial

from werkzeug.wrappers import Response

from cloudmail import Campaign
from cloudmail.web.console.figures import PATIENCE
from cloudmail.web.console.visit import Visit

_PAGE = 8


@dataclass(frozen=True)
class Progress:
    """A campaign can be paused and resumed while it is still being counted."""

    name: str
    is_paused: bool
    campaign: Campaign | None

    @property
    def state(self) -> str:
        if self.is_paused or self.campaign is None:
            return "paused" if self.is_paused else "counting"
        return "running" if self.campaign.state == "paused" else self.campaign.state

    @property
    def waiting(self) -> int:
        return self.campaign.counts["pending"] + self.campaign.counts["processing"] if self.campaign else 0

    @property
    def seconds_left(self) -> float | None:
        return self.waiting / self.campaign.rate if self.campaign and self.campaign.rate and self.waiting else None


def page(visit: Visit) -> Response:
    give_up_at, names, end = time.monotonic() + PATIENCE, visit.admin.campaign_names(), visit.page_number * _PAGE
    stats = visit.stats()
    shown = []
    for name in names[end - _PAGE : end]:
        campaign = counted(visit, name, max(give_up_at - time.monotonic(), 0))
        is_paused = name in stats.paused_campaigns if stats else campaign is not None and campaign.state == "paused"
        shown.append(Progress(name, is_paused, campaign))
    return visit.render("campaigns.html", campaigns=shown, has_more=len(names) > end)


def counted(visit: Visit, name: str, patience: float = PATIENCE) -> Campaign | None:
    return visit.figure(("campaign", name), partial(visit.admin.campaign, name), patience)
