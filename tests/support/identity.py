"""A managed identity on loopback, for an `Azurite(oauth=True)`. Azurite checks a token's claims, but no roles."""

import base64
import json
import secrets
import time

from tests.support import certificates
from tests.support.web import Response, WebServer

_AUDIENCE = "https://storage.azure.com"


class IdentityServer(WebServer):
    """Hands out tokens as App Service and Container Apps do."""

    def __init__(self):
        super().__init__()
        self.requests = []
        self._header = secrets.token_hex()

    @property
    def environment(self):
        """Set these before a credential is constructed, or it probes the cloud's metadata address."""
        return {
            "IDENTITY_ENDPOINT": f"{self.url}/token",
            "IDENTITY_HEADER": self._header,
            "AZURE_TOKEN_CREDENTIALS": "ManagedIdentityCredential",
            "REQUESTS_CA_BUNDLE": certificates.ca_file(),
        }

    def respond(self, request):
        self.requests.append(request)
        if request.headers["X-Identity-Header"] != self._header:
            return Response(401)
        now = int(time.time())
        expiry = now + 24 * 3600
        claims = {"aud": _AUDIENCE, "iss": "https://sts.windows.net/test/", "iat": now - 60, "nbf": now - 60}
        token = ".".join([_segment({"alg": "HS256", "typ": "JWT"}), _segment({**claims, "exp": expiry}), "unsigned"])
        return Response.of_json(
            {"access_token": token, "expires_on": str(expiry), "resource": _AUDIENCE, "token_type": "Bearer"}
        )


def _segment(value):
    return base64.urlsafe_b64encode(json.dumps(value).encode()).rstrip(b"=").decode()
