"""The login of a console that runs alone: a password that is slow to guess, or on loopback a link with a token."""

import ipaddress
import logging
import math
import re
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.utils import redirect
from werkzeug.wrappers import Request, Response

from cloudmail.scrub import scrub
from cloudmail.web.console.app import forbidden, secured

logger = logging.getLogger("cloudmail")

_LOOPBACK = re.compile(r"localhost|127(?:\.\d{1,3}){3}|::1|\[::1\]", re.IGNORECASE)
_LONGEST_DELAY = 5
_FIRST_DELAY = 0.25
_FORGOTTEN_AFTER = 15 * 60
_MOST_CLIENTS = 64
"""Any further ones count as a single client, which bounds both the memory and the guesses a second."""
_MOST_WAITING_FOR_ONE = 4
_MOST_WAITING = 16
"""Each takes one of the server's threads."""


def is_loopback(host: str) -> bool:
    return _LOOPBACK.fullmatch(host) is not None


def behind_password(app: WSGIApplication, password: str) -> WSGIApplication:
    """Ask for Basic auth. The user name is free, and goes into the log of changes.

    A browser that has given the password gets a cookie. That opens nothing, but spares it the wait behind a guesser,
    whose address it shares behind a proxy.
    """
    turns, cookie, token = _Turns(), _cookie_name(), secrets.token_urlsafe(32)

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
                return Response(text, HTTPStatus.TOO_MANY_REQUESTS, {"Retry-After": str(_LONGEST_DELAY)})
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


@dataclass
class _Client:
    delay: float = 0
    next_check_at: float = -math.inf
    waiting: deque[object] = field(default_factory=deque)


class _Turns:
    """Checks a client's passwords in the order that they came, and pauses longer after each wrong one.

    It is the check that waits, not the answer to a wrong one: a guesser would take a late answer for a no, and not
    wait.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        """Guards `_clients`, which has only those who have given a wrong password."""
        self._clients: dict[str | None, _Client] = {}

    def check(self, address: str, is_right: Callable[[], bool]) -> bool | None:
        """Call `is_right` in the client's turn. None if too many wait already, and then it is not called."""
        with self._changed:
            key = self._key(address)
            client = self._clients.get(key) or _Client()
            if client.waiting or client.next_check_at > time.monotonic():
                all_waiting = sum(len(each.waiting) for each in self._clients.values())
                if len(client.waiting) >= _MOST_WAITING_FOR_ONE or all_waiting >= _MOST_WAITING:
                    return None
                self._wait_for_turn(client)
            if is_right():  # That forgives nothing, since a guesser may share the address.
                return True
            client.delay = min(max(2 * client.delay, _FIRST_DELAY), _LONGEST_DELAY)
            client.next_check_at = time.monotonic() + client.delay
            self._clients[key] = client
            return False

    def _key(self, address: str) -> str | None:
        """Forget the clients that have been quiet, and give the key for this one."""
        long_ago = time.monotonic() - _FORGOTTEN_AFTER
        self._clients = {key: each for key, each in self._clients.items() if each.next_check_at > long_ago}
        network = _network_of(address)
        return network if network in self._clients or len(self._clients) < _MOST_CLIENTS else None

    def _wait_for_turn(self, client: _Client) -> None:
        client.waiting.append(ticket := object())
        self._changed.wait_for(lambda: client.waiting[0] is ticket)
        while (left := client.next_check_at - time.monotonic()) > 0:
            self._changed.wait(left)
        client.waiting.popleft()
        self._changed.notify_all()


def _network_of(address: str) -> str:
    """One IPv6 client has a whole /64 to choose from."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or parsed.packed[:8].hex())
