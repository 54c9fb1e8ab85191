"""A double of Resend's API that keeps idempotency keys as the real one does.

with ResendServer() as resend:
    resend.on(error(429, "rate_limit_exceeded", headers={"retry-after": "1"}), times=1)
    ...
    [payload] = resend.wait_for(1)
"""

import threading
import uuid

from tests.support.script import Script
from tests.support.waiting import wait_until
from tests.support.web import Response, WebServer


def error(status, name, message="The request failed.", headers=None):
    """A refusal in Resend's shape."""
    return Response.of_json({"statusCode": status, "name": name, "message": message}, status, headers)


class ResendServer(WebServer):
    """Takes any API key, unless `api_keys` names the valid ones."""

    api_key = "re_test_0123456789abcdef"

    def __init__(self, *, api_keys=None, port=None):
        super().__init__(port)
        self.api_keys = api_keys
        self.requests = []
        self.delivered = {}  # The provider's id -> the JSON of each mail that really went out.
        self._before = Script()
        self._after = Script()
        self._ids_by_key = {}
        self._lock = threading.Lock()

    @property
    def environment(self):
        """What points `--relay resend://` here."""
        return {"RESEND_API_URL": self.url, "RESEND_API_KEY": self.api_key}

    @property
    def mails(self):
        return list(self.delivered.values())

    def on(self, action, *, when=None, times=None):
        """Play `action` when a request arrives. A reply or `DROP` means that nothing is delivered."""
        return self._before.add(action, when, times)

    def after_delivery(self, action, *, when=None, times=None):
        """Play `action` once the mail has gone out, as when the answer is late or lost."""
        return self._after.add(action, when, times)

    def behave(self):
        self._before.clear()
        self._after.clear()

    def wait_for(self, count=1, timeout=20):
        """The JSON of all mails delivered, once there are at least `count`."""
        wait_until(lambda: len(self.delivered) >= count, timeout, what=f"{count} mails at Resend")
        return self.mails

    def respond(self, request):
        self.requests.append(request)
        if scripted := self._before.play(request):
            return scripted
        api_key = request.headers.get("Authorization", "").removeprefix("Bearer").strip()
        if not api_key:
            return error(401, "missing_api_key", "Missing API key in the authorization header.")
        if self.api_keys is not None and api_key not in self.api_keys:
            return error(401, "validation_error", "API key is invalid")
        if (request.method, request.path) != ("POST", "/emails"):
            return error(401, "restricted_api_key", "This API key is restricted to only send emails.")
        if missing := [name for name in ("from", "to", "subject") if not request.json.get(name)]:
            return error(422, "missing_required_field", f"Missing `{missing[0]}` field.")
        response = self._deliver(request)
        return self._after.play(request) or response

    def _deliver(self, request):
        mail_id = str(uuid.uuid4())
        with self._lock:
            if key := request.headers["Idempotency-Key"]:
                mail_id = self._ids_by_key.setdefault(key, mail_id)
            if self.delivered.setdefault(mail_id, request.json) != request.json:
                return error(409, "invalid_idempotent_request", "This key was used with a different payload.")
        return Response.of_json({"id": mail_id})
