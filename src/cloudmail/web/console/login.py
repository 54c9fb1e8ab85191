"""The login of a console that runs alone: a password, or on loopback a link with a random token."""

import logging
import re
import secrets
from collections.abc import Callable, Iterable
from http import HTTPStatus
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.utils import redirect
from werkzeug.wrappers import Request, Response

from cloudmail.scrub import scrub
from cloudmail.web.console.access import forbidden
from cloudmail.web.console.app import secured

logger = logging.getLogger("cloudmail")

_LOOPBACK = re.compile(r"localhost|127(?:\.\d{1,3}){3}|::1|\[::1\]", re.IGNORECASE)


def is_loopback(host: str) -> bool:
    return _LOOPBACK.fullmatch(host) is not None


def behind_password(app: WSGIApplication, password: str) -> WSGIApplication:
    """Ask for Basic auth. The user name is free, and goes into the log of changes."""

    def refusal(request: Request) -> Response | None:
        given = request.authorization
        if given is not None and given.type == "basic":
            if _is_same(given.password or "", password):
                request.environ["REMOTE_USER"] = given.username or ""
                return None
            logger.warning("the console refused a wrong password from %s", scrub(request.remote_addr or "somewhere"))
        challenge = {"WWW-Authenticate": 'Basic realm="cloudmail", charset="UTF-8"'}
        return Response("Give the console's password, with any user name.\n", HTTPStatus.UNAUTHORIZED, challenge)

    return _guarded(app, refusal)


def behind_token(app: WSGIApplication, token: str) -> WSGIApplication:
    """Trade the link's token for a cookie. Another Host is refused, since any site can point its name at loopback."""
    cookie = f"cloudmail_console_{secrets.token_hex(4)}"  # Consoles on different ports share one cookie jar.

    def refusal(request: Request) -> Response | None:
        if not is_loopback(re.sub(r":\d+$", "", request.headers.get("Host", ""))):
            return forbidden("Without CLOUDMAIL_CONSOLE_PASSWORD, the console answers only as localhost.")
        if request.method == "GET" and _is_same(request.args.get("token", ""), token):
            response = redirect("/", HTTPStatus.SEE_OTHER)
            response.set_cookie(cookie, token, httponly=True, samesite="Lax")
            return response
        if _is_same(request.cookies.get(cookie, ""), token):
            return None
        return forbidden("Open the link that `cloudmail console` printed when it started.")

    return _guarded(app, refusal)


def _guarded(app: WSGIApplication, refusal: Callable[[Request], Response | None]) -> WSGIApplication:
    def guarded(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        response = refusal(Request(environ))
        return (app if response is None else secured(response))(environ, start_response)

    return guarded


def _is_same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode(errors="surrogateescape"))
