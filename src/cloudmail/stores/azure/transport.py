"""The connection pool under the SDK's clients."""

import os
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from azure.core.pipeline.transport import RequestsTransport
from requests import Session
from requests.adapters import HTTPAdapter
from requests.utils import get_environ_proxies

TIMEOUT = 4
_POOL_SIZE = 128


class Transport(RequestsTransport):  # type: ignore[misc]
    """Reads the proxy and CA settings once for each host, where requests would on every call."""

    def __init__(self) -> None:
        self._session = Session()
        self._session.trust_env = False
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(pool_maxsize=_POOL_SIZE))
        self._proxies_for = cache(get_environ_proxies)
        super().__init__(
            session=self._session,
            session_owner=False,
            connection_timeout=TIMEOUT,
            read_timeout=TIMEOUT,
            connection_verify=os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE") or True,
        )

    def send(self, request: Any, **options: Any) -> Any:
        url = urlsplit(request.url)
        options["proxies"] = self._proxies_for(f"{url.scheme}://{url.netloc}")
        return super().send(request, **options)

    def disconnect(self) -> None:
        self._session.close()
