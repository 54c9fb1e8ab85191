"""Failed and retrying mail, by cause."""

from werkzeug.wrappers import Response

from cloudmail.features.finding import Cause
from cloudmail.web.console.figures import PATIENCE
from cloudmail.web.console.visit import Visit

_PAGE = 25


def page(visit: Visit) -> Response:
    found, end = causes(visit), visit.page_number * _PAGE
    return visit.render(
        "failures.html",
        causes=None if found is None else found[end - _PAGE : end],
        has_more=len(found or ()) > end,
    )


def causes(visit: Visit, patience: float = PATIENCE) -> list[Cause] | None:
    return visit.figure("causes", visit.admin.causes, patience)
