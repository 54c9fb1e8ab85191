"""A double of Resend's API that keeps idempotency keys as the real one does.

with ResendServer() as resend:
    resend.on(error(429, "rate_limit_exceeded", headers={"retry-after": "1"}), times=1)
    ...
    [payload] = resend.wait_for(1)
"""

import threading
import time
import uuid
from collections import Counter

from tests.support.script import Script
from tests.support.waiting import wait_until
from tests.support.web import Response, WebServer


def error(status, name, message="The request failed.", headers=None):
    """A refusal in Resend's shape."""
    return Response.of_json({"statusCode": status, "name": name, "message": message}, status, headers)


class ResendServer(WebServer):
    """Takes any API key, unless `api_keys` names the valid ones. `rate` is the requests that it takes in a second."""

    api_key = "re_test_0123456789abcdef"

    def __init__(self, *, api_keys=None, port=None, rate=None):
        super().__init__(port)
        self.api_keys = api_keys
        self.rate = rate
        self.is_invalid = lambda mail: False
        self.is_strict = False  # Whether it ignores the header that asks for permissive validation.
        self.throttled = 0
        self.requests = []
        self.delivered = {}  # The provider's id -> the JSON of each mail that really went out.
        self._before = Script()
        self._after = Script()
        self._by_key = {}
        self._in_second = Counter()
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
        if request.method != "POST" or request.path not in ("/emails", "/emails/batch"):
            return error(401, "restricted_api_key", "This API key is restricted to only send emails.")
        with self._lock:
            response = self._throttle() or self._once(request)
        return (self._after.play(request) or response) if response.status == 200 else response

    def _throttle(self):
        """Count the requests of each whole second."""
        self._in_second[second := int(time.time())] += 1
        if self.rate and self._in_second[second] > self.rate:
            self.throttled += 1
            return error(429, "rate_limit_exceeded", "Too many requests.", {"retry-after": "1"})
        return None

    def _once(self, request):
        key = request.headers["Idempotency-Key"]
        if key in self._by_key:
            first, response = self._by_key[key]
            is_same = first == request.json
            return (
                response
                if is_same
                else error(409, "invalid_idempotent_request", "This key was used with a different payload.")
            )
        response = self._batch(request) if request.path.endswith("batch") else self._single(request.json)
        if key and response.status == 200:
            self._by_key[key] = request.json, response
        return response

    def _single(self, mail):
        if missing := [name for name in ("from", "to", "subject") if not mail.get(name)]:
            return error(422, "missing_required_field", f"Missing `{missing[0]}` field.")
        if self.is_invalid(mail):
            return error(422, "validation_error", "Invalid `to` field.")
        return Response.of_json({"id": self._deliver(mail)})

    def _batch(self, request):
        if not 1 <= len(request.json) <= 100 or any("attachments" in mail for mail in request.json):
            return error(422, "validation_error", "A batch has 1 to 100 mails, and no attachments.")
        invalid = [at for at, mail in enumerate(request.json) if self.is_invalid(mail)]
        if invalid and (self.is_strict or request.headers["x-batch-validation"] != "permissive"):
            return error(422, "validation_error", "Invalid `to` field.")
        data = [{"id": self._deliver(mail)} for at, mail in enumerate(request.json) if at not in invalid]
        errors = [{"index": at, "message": "Invalid `to` field."} for at in invalid]
        return Response.of_json({"data": data, **({"errors": errors} if errors else {})})

    def _deliver(self, mail):
        self.delivered[mail_id := str(uuid.uuid4())] = mail
        return mail_id
