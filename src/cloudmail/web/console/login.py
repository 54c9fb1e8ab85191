"""The login of a console that runs alone: a password, or on loopback a link with a random token."""

import logging
import re
import secrets
from collections.abc import Callable, Iterable
from functools import partial
from http import HTTPStatus
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.utils import redirect
from werkzeug.wrappers import Request, Response

from cloudmail.scrub import scrub
from cloudmail.web.console.access import forbidden
from cloudmail.web.console.app import secured
from cloudmail.web.console.guessing import LONGEST_DELAY, Turns

logger = logging.getLogger("cloudmail")

_LOOPBACK = re.compile(r"localhost|127(?:\.\d{1,3}){3}|::1|\[::1\]", re.IGNORECASE)


def is_loopback(host: str) -> bool:
    return _LOOPBACK.fullmatch(host) is not None


def behind_password(app: WSGIApplication, password: str) -> WSGIApplication:
    """Ask for Basic auth. The user name is free, and goes into the log of changes.

    A browser that has given the password gets a cookie. That opens nothing, but spares it the wait behind a guesser,
    whose address it shares behind a proxy.
    """
    turns, cookie, token = Turns(), _cookie_name(), secrets.token_urlsafe(32)

    def is_known(request: Request) -> bool:
        return _is_same(request.cookies.get(cookie, ""), token)

    def with_cookie(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        response = Response.from_app(app, environ)
        if not is_known(Request(environ)):
            response.set_cookie(cookie, token, httponly=True, samesite="Lax")
        return response(environ, start_response)

    def refusal(request: Request) -> Response | None:
        given = request.authorization
        if given is not None and given.type == "basic":
            is_right = partial(_is_same, given.password or "", password)
            verdict = is_right() if is_known(request) else turns.check(request.remote_addr or "", is_right)
            if verdict is None:
                text = "Too many wrong passwords have come, so this one was not checked. Try again in a few seconds.\n"
                return Response(text, HTTPStatus.TOO_MANY_REQUESTS, {"Retry-After": str(LONGEST_DELAY)})
            if verdict:
                request.environ["REMOTE_USER"] = given.username or ""
                return None
            logger.warning("the console refused a wrong password from %s", scrub(request.remote_addr or "somewhere"))
        challenge = {"WWW-Authenticate": 'Basic realm="cloudmail", charset="UTF-8"'}
        return Response("Give the console's password, with any user name.\n", HTTPStatus.UNAUTHORIZED, challenge)

    return _guarded(with_cookie, refusal)


def behind_token(app: WSGIApplication, token: str) -> WSGIApplication:
    """Trade the link's token for a cookie. Another Host is refused, since any site can point its name at loopback."""
    cookie = _cookie_name()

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


def _cookie_name() -> str:
    return f"cloudmail_console_{secrets.token_hex(4)}"  # Consoles on different ports share one cookie jar.


def _is_same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode(errors="surrogateescape"))
