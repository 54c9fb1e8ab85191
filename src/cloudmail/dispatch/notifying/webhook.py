"""Posting a notification to a URL, as the Standard Webhooks specification has it."""

import binascii
import hmac
import time
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

import msgspec
import requests
from requests.adapters import HTTPAdapter
from requests.utils import default_headers

from cloudmail.errors import ConfigurationError, NotTakenError
from cloudmail.model.notifications import Notification
from cloudmail.settings import given_or_environment, is_loopback

_TIMEOUT = 15
_CONNECTIONS = 32
_LONGEST_REPLY = 64 * 1024
_SHORTEST_KEY = 24


class Webhook:
    """It serves any number of threads. Its errors quote neither the URL's login and path nor the receiver's reply."""

    def __init__(self, url: str, *, allow_http: bool) -> None:
        try:
            self._request = requests.Request("POST", url, default_headers()).prepare()
            parts = urlsplit(self._request.url or "")
            self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        except (ValueError, requests.RequestException):
            raise ConfigurationError(
                "notify (--notify) is not a valid URL: check its host and port, and percent-encode its password"
            ) from None
        if "@" in parts.path + parts.query + parts.fragment and ":" in parts.netloc and not parts.username:
            raise ConfigurationError("notify (--notify) has an @ after its host: percent-encode its password")
        is_local = is_loopback(parts.hostname or "")
        if parts.scheme != "https" and not (allow_http or is_local):
            raise ConfigurationError("notify (--notify) must be https beyond loopback, or needs --notify-allow-http")
        self._keys = signing_keys()
        # A session would read the proxy and CA settings for each request, and keep the receiver's cookies.
        with requests.Session() as session:
            session.trust_env = not is_local or parts.scheme == "https"  # No proxy could reach our loopback.
            found = session.merge_environment_settings(url, {}, stream=None, verify=None, cert=None)
        self._send = partial(
            HTTPAdapter(pool_maxsize=_CONNECTIONS).send,
            stream=True,
            timeout=_TIMEOUT,
            proxies=found["proxies"],
            verify=found["verify"] or True,
        )

    def post(self, notification: Notification) -> None:
        headers, body = signed(notification, self._keys, time.time())
        request = self._request.copy()
        request.headers.update(headers)
        request.prepare_body(body, None)
        try:
            with self._send(request) as reply, suppress(requests.RequestException):
                next(reply.iter_content(_LONGEST_REPLY), None)  # A reply that is read to its end keeps the connection.
        except requests.RequestException as error:
            raise NotTakenError(f"the request ended in {type(error).__name__}") from None
        if not 200 <= reply.status_code < 300:
            raise NotTakenError(
                f"it answered {reply.status_code}" + ", and no redirect is followed" * reply.is_redirect
            )


def signing_keys(secret: str | None = None) -> list[bytes]:
    """Read the `notify_secret` setting. Each of several secrets signs, so that the app can change to a new one."""
    secrets = str(given_or_environment("notify_secret", secret) or "").split()
    with suppress(ValueError, binascii.Error):
        keys = [b64decode(each.removeprefix("whsec_"), validate=True) for each in secrets]
        if all(each.startswith("whsec_") for each in secrets) and min(map(len, keys)) >= _SHORTEST_KEY:
            return keys
    raise ConfigurationError(
        f"a URL for notify needs CLOUDMAIL_NOTIFY_SECRET: whsec_ and then {_SHORTEST_KEY} bytes or more in base64. "
        "`echo whsec_$(openssl rand -base64 32)` makes one"
    )


def signed(notification: Notification, keys: Sequence[bytes], now: float) -> tuple[dict[str, str], bytes]:
    """Give the headers and the body of the request."""
    body = msgspec.json.encode(
        {"type": f"mail.{notification.kind}", "timestamp": notification.at, "data": notification}
    )
    content = f"{notification.id}.{int(now)}.".encode() + body
    signatures = (f"v1,{b64encode(hmac.digest(key, content, 'sha256')).decode()}" for key in keys)
    return {
        "content-type": "application/json",
        "webhook-id": notification.id,
        "webhook-timestamp": str(int(now)),
        "webhook-signature": " ".join(signatures),
    }, body
