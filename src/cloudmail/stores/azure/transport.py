"""The connection pool under the SDK's clients."""

import os
from collections.abc import Mapping
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from azure.core.pipeline.transport import RequestsTransport
from requests import PreparedRequest, Response, Session
from requests.adapters import HTTPAdapter
from requests.structures import CaseInsensitiveDict
from requests.utils import get_environ_proxies

LISTING_TIMEOUT = 35
"""Azure may take 30 seconds over one page of a query, and then return it empty. No `send()` waits for one."""
_POOL_SIZE = 128
_SENDING_OPTIONS = ("stream", "timeout", "verify", "cert")


class Transport(RequestsTransport):  # type: ignore[misc]
    def __init__(self, timeout: float) -> None:
        self._session = _PlainSession()
        super().__init__(
            session=self._session,
            session_owner=False,
            connection_timeout=timeout,
            read_timeout=timeout,
            connection_verify=os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE") or True,
        )

    def disconnect(self) -> None:
        self._session.close()


class _PlainSession(Session):
    """Sends the SDK's request as it stands, and reads the proxy settings once for each host.

    Merging in cookies, default headers and the environment, as requests does on every call, only costs time here.
    """

    def __init__(self) -> None:
        super().__init__()
        self._pool = HTTPAdapter(pool_maxsize=_POOL_SIZE)
        self._proxies_for = cache(get_environ_proxies)

    def request(  # type: ignore[override]
        self, method: str, url: str, *, headers: Mapping[str, str | None], data: Any, **options: Any
    ) -> Response:
        request = PreparedRequest()
        request.method = method
        request.prepare_url(url, None)
        request.headers = CaseInsensitiveDict({name: value for name, value in headers.items() if value is not None})
        request.prepare_body(data, None)
        target = urlsplit(url)
        proxies = self._proxies_for(f"{target.scheme}://{target.netloc}")
        sending = {name: options[name] for name in _SENDING_OPTIONS if name in options}
        response = self._pool.send(request, proxies=proxies, **sending)
        if not options.get("stream"):
            _ = response.content  # A reply that breaks off must fail here, where the SDK translates errors.
        return response

    def close(self) -> None:
        self._pool.close()
