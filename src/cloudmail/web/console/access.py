"""Who gets in, and from which site a change may come."""

import logging
from collections.abc import Callable
from http import HTTPStatus
from wsgiref.types import WSGIEnvironment

from werkzeug.wrappers import Request, Response

logger = logging.getLogger("cloudmail")


def refusal(request: Request, authorize: Callable[[WSGIEnvironment], object]) -> Response | None:
    """Give the answer to a request that may not go on. It is plain text, since the pages' files are closed too."""
    answer = authorize(request.environ)
    if answer is not True:
        if answer:  # A redirect or a coroutine is true as well, and means anything but yes.
            logger.error("the console refused a request: authorize returned a %s, not a bool", type(answer).__name__)
        return forbidden("You have no access to this console. Sign in to the app as a member of staff, and reload.")
    if request.method not in ("GET", "HEAD") and _is_from_another_site(request):
        return forbidden(
            "Nothing was changed, since the request came from another site. "
            "If it did not, have your proxy pass the Host header on, or set X-Forwarded-Host."
        )
    return None


def forbidden(text: str) -> Response:
    return Response(f"{text}\n", HTTPStatus.FORBIDDEN)


def _is_from_another_site(request: Request) -> bool:
    """A request with neither header is not a browser's, so no page can have forged it."""
    if request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
        return True
    if (origin := request.headers.get("Origin")) is None:
        return False
    hosts = [request.headers.get("Host", ""), *request.headers.get("X-Forwarded-Host", "").split(",")]
    return _bare(origin.partition("://")[2]) not in {_bare(host) for host in hosts if host}


def _bare(host: str) -> str:
    return host.strip().lower().removesuffix(":443").removesuffix(":80")
