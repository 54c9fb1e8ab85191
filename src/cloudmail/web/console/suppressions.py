"""The suppression list, which is one for all queues."""

import heapq
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from werkzeug.wrappers import Response

from cloudmail import EmailAdmin, Suppression
from cloudmail.errors import InvalidMessageError
from cloudmail.model.suppression import REASONS
from cloudmail.web.console.visit import Visit

_PAGE = 50


@dataclass(frozen=True)
class Matches:
    shown: list[Suppression]
    total: int
    is_exact: bool


def page(visit: Visit) -> Response:
    text, reason, end = visit.parameter("q").lower(), visit.parameter("reason"), visit.page_number * _PAGE
    matches = visit.figure(("suppressions", text, reason, end), partial(_search, visit.admin, text, reason, end))
    return visit.render(
        "suppressions.html", matches=matches, has_more=matches is not None and matches.total > end, reasons=REASONS
    )


def _search(admin: EmailAdmin, text: str, reason: str, end: int) -> Matches:
    """Read the whole list for a part of an address. A whole one takes a single lookup, even if it was erased."""
    found: Iterable[Suppression] = (each for each in admin.suppressions() if text in (each.address or ""))
    exact = None
    with suppress(InvalidMessageError):
        if "@" in text and (exact := admin.suppression(text)):
            found = [exact]
    total = 0

    def counted() -> Iterable[Suppression]:
        nonlocal total
        for each in found:
            if not reason or reason in each.reasons:
                total += 1
                yield each

    newest = heapq.nsmallest(end, counted(), key=lambda each: (-each.since.timestamp(), each.address or ""))
    return Matches(newest[end - _PAGE :], total, exact is not None)
