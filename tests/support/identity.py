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
        self.lifetime = 24 * 3600
        self.token = _new_token()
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
        expiry = str(int(time.time()) + self.lifetime)
        return Response.of_json(
            {"access_token": self.token, "expires_on": expiry, "resource": _AUDIENCE, "token_type": "Bearer"}
        )

    def rotate(self):
        self.token = _new_token()


def _new_token():
    now = int(time.time())
    claims = {"aud": _AUDIENCE, "iss": "https://sts.windows.net/test/", "iat": now - 60, "nbf": now - 60}
    claims |= {"exp": now + 24 * 3600, "jti": secrets.token_hex(4)}
    return ".".join([_segment({"alg": "HS256", "typ": "JWT"}), _segment(claims), "unsigned"])


def _segment(value):
    return base64.urlsafe_b64encode(json.dumps(value).encode()).rstrip(b"=").decode()
