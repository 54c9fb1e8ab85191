"""Calling Resend, and what its replies mean."""

import math
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from resend.exceptions import ResendError
from resend.request import Request, RequestVerb
from resend.version import get_version
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import MaxRetryError

from cloudmail.errors import (
    CloudMailError,
    NoAnswerError,
    PermanentRelayError,
    ProbablyDeliveredError,
    RelayUnavailableError,
    TransientRelayError,
)
from cloudmail.providers.base import OutgoingMail
from cloudmail.providers.cancellation import Cancellation
from cloudmail.scrub import scrub

_CONNECT_TIMEOUT = 15
_KEPT_CONNECTIONS = 64
_QUOTA_WAIT = 60 * 60
_REPLY_CHARACTERS = 300
_NOT_RESEND = "unrecognised_reply"  # From a proxy or a firewall on the way.
_current: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


class Api:
    """One key's connections. Its methods raise the relay errors."""

    def __init__(self, key: str, url: str, timeout: float) -> None:
        self.url = url
        self._key = key
        self._timeout = timeout
        self._session = requests.Session()
        self._session.mount(url, InterruptibleAdapter(pool_maxsize=_KEPT_CONNECTIONS))
        self._session.headers.update({"Accept": "application/json", "User-Agent": f"resend-python:{get_version()}"})
        self._session.auth = self._authorise  # A plain header would give way to an entry in ~/.netrc.

    def send(self, mail: OutgoingMail, fields: dict[str, Any]) -> str:
        """Return Resend's id for the mail."""
        try:
            with cancellable(mail._cancellation):
                answer = _Request(self, "post", "/emails", fields, {"Idempotency-Key": mail.id}).perform()
        except ResendError as error:
            if int(error.code) == 413:
                size = f"{mail._wire().size:,} bytes on the wire"
                raise PermanentRelayError(
                    f"Resend refused the mail as too large ({size}): {self._reply(error)}"
                ) from None
            raise self._meaning(error) from None
        if not answer or not answer.get("id"):
            raise NoAnswerError(f"{self.url} answered without an id, so it may or may not have taken the mail")
        return self._clean(answer["id"])

    def send_batch(self, key: str, request: bytes, cancellation: Cancellation) -> dict[str, Any] | None:
        """Send the JSON as it is. One invalid mail stops no other."""
        headers = {"Idempotency-Key": key, "Content-Type": "application/json", "x-batch-validation": "permissive"}
        try:
            with cancellable(cancellation):
                return _Request(self, "post", "/emails/batch", request, headers).perform()
        except ResendError as error:
            raise self._meaning(error) from None

    def check_key(self) -> None:
        """A key that may only send cannot list domains, but the refusal shows that Resend knows it."""
        try:
            _Request(self, "get", "/domains", {}, {}).perform()
        except ResendError as error:
            if (error.code, error.error_type) != (401, "restricted_api_key"):
                raise RelayUnavailableError(str(self._meaning(error))) from None
        except TransientRelayError as error:
            raise RelayUnavailableError(str(error)) from None

    def close(self) -> None:
        self._session.close()

    def exchange(
        self, verb: str, path: str, body: dict[str, Any] | bytes | None, headers: dict[str, str]
    ) -> requests.Response:
        content: dict[str, Any] = {"data" if isinstance(body, bytes) else "json": body}
        timeouts = min(self._timeout, _CONNECT_TIMEOUT), self._timeout
        try:
            return self._session.request(
                verb, self.url + path, **content, headers=headers, timeout=timeouts, allow_redirects=False
            )
        except OSError as error:  # The errors of requests are among these.
            raise self._failure(error) from None

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def _failure(self, error: OSError) -> CloudMailError:
        cause = error.args[0] if error.args else None
        if isinstance(error, requests.Timeout) and not isinstance(error, requests.ConnectTimeout):
            return NoAnswerError(f"{self.url} did not answer within {self._timeout:g} s")
        if isinstance(error, requests.RequestException) and not isinstance(cause, MaxRetryError):
            return NoAnswerError(f"{self.url} dropped the connection before it answered")
        reason = self._clean(cause.reason if isinstance(cause, MaxRetryError) else error)
        return RelayUnavailableError(f"{self.url} cannot be reached; check the network and RESEND_API_URL: {reason}")

    def _meaning(self, error: ResendError) -> CloudMailError:
        status, name = int(error.code), error.error_type
        reply = self._reply(error)
        wait = _seconds(error.headers.get("retry-after"))
        if name.endswith("quota_exceeded"):
            wait = max(wait or 0, _QUOTA_WAIT)
            return RelayUnavailableError(f"the Resend account's quota is used up: {reply}", retry_after=wait)
        if status == 429:
            return RelayUnavailableError(f"Resend is throttling; set or lower ?rate=: {reply}", retry_after=wait or 1)
        if status == 401 or name.endswith("_api_key") or (status == 400 and "api key" in error.message.lower()):
            return RelayUnavailableError(f"Resend refused the API key; check RESEND_API_KEY: {reply}")
        if (status, name) == (403, "validation_error"):
            return TransientRelayError(f"Resend will not send this mail yet; verify the sender's domain: {reply}")
        if name == "invalid_idempotent_request":
            return ProbablyDeliveredError(
                f"probably delivered: Resend has had this mail's id with other content: {reply}"
            )
        if status in (400, 422) and name != _NOT_RESEND:
            return PermanentRelayError(f"Resend refused the mail: {reply}")
        if status < 300 or status >= 500 or status == 409:  # 409: an earlier request with this key is still running.
            return NoAnswerError(f"Resend did not say whether it took the mail: {reply}")
        if 300 <= status < 400 or status in (404, 405, 407) or (status, name) == (403, _NOT_RESEND):
            return RelayUnavailableError(f"{self.url} turns requests away; check RESEND_API_URL and any proxy: {reply}")
        return TransientRelayError(f"Resend did not take the mail: {reply}")

    def _reply(self, error: ResendError) -> str:
        return self._clean(f"{error.code} {error.error_type}: {error.message}")

    def _clean(self, text: object) -> str:
        return scrub(str(text), [self._key])[:_REPLY_CHARACTERS]


class _Request(Request[dict[str, Any]]):
    """The SDK's request, less the step that takes the key, the URL and the HTTP client from module globals."""

    def __init__(
        self, api: Api, verb: RequestVerb, path: str, body: dict[str, Any] | bytes, headers: dict[str, str]
    ) -> None:
        super().__init__(path, {}, verb)
        self._body = body
        self._api = api
        self._headers = headers

    def make_request(self, url: str) -> dict[str, Any]:
        response = self._api.exchange(self.verb, self.path, self._body or None, self._headers)
        body = None
        with suppress(ValueError):
            body = response.json()
        if response.status_code < 300 and isinstance(body, dict) and body.get("statusCode", 200) == 200:
            return body
        details = body if isinstance(body, dict) else {}
        raise ResendError(
            code=response.status_code,
            error_type=str(details.get("name", _NOT_RESEND)),
            message=str(details.get("message", response.reason)),
            suggested_action="",
            headers={name.lower(): value for name, value in response.headers.items()},
        )


def _seconds(text: str | None) -> float | None:
    try:
        seconds = float(text or "")
    except ValueError:
        return None
    return seconds if 0 < seconds < math.inf else None


@contextmanager
def cancellable(cancellation: Cancellation) -> Iterator[None]:
    """Let `cancellation` interrupt the requests that this thread makes through an `InterruptibleAdapter`."""
    token = _current.set(cancellation)
    try:
        yield
    finally:
        _current.reset(token)
        cancellation.unwatch()


class _WatchedConnection(HTTPConnection):
    sock: socket.socket | None

    def request(self, *args: Any, **kwargs: Any) -> None:
        if self.sock is None:
            self.connect()
        if self.sock and (cancellation := _current.get()):
            cancellation.watch(self.sock)
        super().request(*args, **kwargs)


class _WatchedTlsConnection(_WatchedConnection, HTTPSConnection):
    pass


_WATCHED: dict[object, Any] = {HTTPConnection: _WatchedConnection, HTTPSConnection: _WatchedTlsConnection}


class InterruptibleAdapter(HTTPAdapter):
    """Its requests can be interrupted from another thread."""

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        pool.ConnectionCls = _WATCHED.get(pool.ConnectionCls, pool.ConnectionCls)
        return pool
