"""The app that faces the internet. It trusts only signatures and tokens, and its answers reveal no record."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Iterable
from http import HTTPStatus
from typing import TYPE_CHECKING

from werkzeug.exceptions import HTTPException, RequestEntityTooLarge
from werkzeug.routing import Map, Rule
from werkzeug.wrappers import Request, Response

from cloudmail import settings
from cloudmail.errors import CloudMailError
from cloudmail.features import reports, unsubscribing
from cloudmail.features.queues import Queues
from cloudmail.features.tokens import Tokens, configured_tokens
from cloudmail.providers import registry
from cloudmail.rendering.templates import Templates
from cloudmail.settings import given_or_environment, setting
from cloudmail.stores.base import Store
from cloudmail.stores.urls import open_store
from cloudmail.web.downloads import Downloads
from cloudmail.web.pages import Pages

if TYPE_CHECKING:
    from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

    from azure.core.credentials import TokenCredential
    from sqlalchemy import Engine

logger = logging.getLogger("cloudmail")

MAX_BODY = 256 * 1024

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}


def public_app(
    store: str | Engine | None = None,
    *,
    queue: str | None = None,
    credential: TokenCredential | None = None,
    secret: str | None = None,
    resend_webhook_secret: str | None = None,
    templates: str | os.PathLike[str] | None = None,
) -> WSGIApplication:
    """Make the app for providers' webhooks, unsubscribe links and downloads. It serves every queue of the store.

    A setting that is left out comes from `CLOUDMAIL_<NAME>`. A route whose secret is not set refuses every request.
    """
    tokens, webhooks = configured_tokens(secret), registry.webhooks()
    given = {"resend_webhook_secret": resend_webhook_secret}
    webhook_secrets = {name: webhook.secrets(given.get(webhook.setting)) for name, webhook in webhooks.items()}
    if tokens is None and not any(webhook_secrets.values()):
        variables = " or ".join(sorted({webhook.variable for webhook in webhooks.values()}))
        logger.warning("every request will be refused: set %s, CLOUDMAIL_SECRET or both", variables)
    opened = open_store(store, setting("queue", queue, settings.queue_name, "cloudmail"), credential)
    return _PublicApp(Queues(opened), tokens, webhook_secrets, Templates(given_or_environment("templates", templates)))


class _PublicApp:
    def __init__(
        self, queues: Queues, tokens: Tokens | None, webhook_secrets: dict[str, list[str]], templates: Templates
    ) -> None:
        self._queues = queues
        self._tokens = tokens
        self._webhook_secrets = webhook_secrets
        self._routes = Map(
            [
                Rule(f"/hooks/<any({', '.join(map(repr, webhook_secrets))}):name>", endpoint="hook", methods=["POST"]),
                Rule("/unsubscribe/<token>", endpoint="unsubscribe", methods=["GET", "POST"]),
                Rule("/files/<token>", endpoint="download", methods=["GET"]),
                Rule("/healthz", endpoint="health", methods=["GET"]),
            ],
            strict_slashes=False,
            merge_slashes=False,  # Both would redirect, which a one-click POST must never be.
        )
        self._pages = Pages(templates, "unsubscribe")
        self._downloads = Downloads(queues, tokens, Pages(templates, "download"))

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        try:
            response = self._respond(Request(environ))
        except HTTPException as error:
            response = _plain(HTTPStatus(error.code or HTTPStatus.BAD_REQUEST))
            response.headers.extend(header for header in error.get_headers() if header[0] in ("Allow", "Content-Range"))
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response(environ, start_response)

    def _respond(self, request: Request) -> Response:
        route, arguments = self._routes.bind("").match(request.path, request.method)
        if route == "health":
            return _plain(HTTPStatus.OK, "ok")
        if route == "download":
            return self._downloads.respond(request, arguments["token"])
        body = _body(request)
        if route == "hook":
            return self._take_webhook(request, body, arguments["name"])
        return self._unsubscribe(request, arguments["token"])

    def _take_webhook(self, request: Request, body: bytes, name: str) -> Response:
        title, webhook = registry.by_scheme()[name].title, registry.webhooks()[name]
        secrets = self._webhook_secrets[name]
        if not (secrets and webhook.is_genuine(body, request.headers.get, secrets)):
            return _plain(HTTPStatus.UNAUTHORIZED, "the signature is missing, stale or made with another secret")
        try:
            found = webhook.read(body)
        except ValueError:
            return _plain(HTTPStatus.BAD_REQUEST, f"this is not one of {title}'s events")
        try:
            for mail_id, queue, report in found:
                queues: Iterable[Store] = [self._queues.named(queue)] if queue else self._queues
                reports.record_by_id(queues, mail_id, report, time.time())
        except CloudMailError as error:
            logger.error("a webhook was not stored, so %s will send it again: %s", title, error)
            return _plain(HTTPStatus.SERVICE_UNAVAILABLE)
        return _plain(HTTPStatus.OK, "ok")

    def _unsubscribe(self, request: Request, token: str) -> Response:
        """Only a POST acts, since link scanners follow every link. It needs no cookie, as RFC 8058 asks."""
        subscriber = self._tokens and unsubscribing.subscriber_of(self._tokens, token)
        if not subscriber:
            return self._pages.respond(request, "invalid", HTTPStatus.NOT_FOUND)
        if request.method != "POST":
            return self._pages.respond(request, "ask", HTTPStatus.OK, subscriber.language)
        try:
            unsubscribing.unsubscribe(self._queues, subscriber, time.time())
        except CloudMailError as error:
            logger.error("an unsubscribe was not stored: %s", error)
            return self._pages.respond(request, "unavailable", HTTPStatus.SERVICE_UNAVAILABLE, subscriber.language)
        return self._pages.respond(request, "done", HTTPStatus.OK, subscriber.language)


def _body(request: Request) -> bytes:
    request.max_content_length = MAX_BODY + 1  # A body of unknown length is cut at the limit without a word.
    if len(body := request.get_data()) > MAX_BODY:
        raise RequestEntityTooLarge
    return body


def _plain(status: HTTPStatus, text: str | None = None) -> Response:
    return Response(f"{text or status.phrase}\n", status)
