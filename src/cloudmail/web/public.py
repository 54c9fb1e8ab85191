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
from cloudmail.providers.resend import webhook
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

_ROUTES = Map(
    [
        Rule("/hooks/resend", endpoint="resend", methods=["POST"]),
        Rule("/unsubscribe/<token>", endpoint="unsubscribe", methods=["GET", "POST"]),
        Rule("/files/<token>", endpoint="download", methods=["GET"]),
        Rule("/healthz", endpoint="health", methods=["GET"]),
    ],
    strict_slashes=False,
    merge_slashes=False,  # Both would redirect, which a one-click POST must never be.
)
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
    """Make the app for Resend's webhooks, unsubscribe links and downloads. It serves every queue of the store.

    A setting that is left out comes from `CLOUDMAIL_<NAME>`. A route whose secret is not set refuses every request.
    """
    tokens, webhook_secrets = configured_tokens(secret), webhook.configured_secrets(resend_webhook_secret)
    if tokens is None and not webhook_secrets:
        logger.warning("every request will be refused: set CLOUDMAIL_RESEND_WEBHOOK_SECRET, CLOUDMAIL_SECRET or both")
    opened = open_store(store, setting("queue", queue, settings.queue_name, "cloudmail"), credential)
    return _PublicApp(Queues(opened), tokens, webhook_secrets, Templates(given_or_environment("templates", templates)))


class _PublicApp:
    def __init__(self, queues: Queues, tokens: Tokens | None, webhook_secrets: list[str], templates: Templates) -> None:
        self._queues = queues
        self._tokens = tokens
        self._webhook_secrets = webhook_secrets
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
        route, arguments = _ROUTES.bind("").match(request.path, request.method)
        if route == "health":
            return _plain(HTTPStatus.OK, "ok")
        if route == "download":
            return self._downloads.respond(request, arguments["token"])
        body = _body(request)
        return self._resend(request, body) if route == "resend" else self._unsubscribe(request, arguments["token"])

    def _resend(self, request: Request, body: bytes) -> Response:
        if not webhook.is_genuine(body, request.headers.get, self._webhook_secrets):
            return _plain(HTTPStatus.UNAUTHORIZED, "the signature is missing, stale or made with another secret")
        try:
            hook = webhook.read_webhook(body)
        except ValueError:
            return _plain(HTTPStatus.BAD_REQUEST, "this is not one of Resend's events")
        try:
            if hook is not None:
                self._record(hook)
        except CloudMailError as error:
            logger.error("a webhook was not stored, so Resend will send it again: %s", error)
            return _plain(HTTPStatus.SERVICE_UNAVAILABLE)
        return _plain(HTTPStatus.OK, "ok")

    def _record(self, hook: webhook.Webhook) -> None:
        queues: Iterable[Store] = [self._queues.named(hook.queue)] if hook.queue else self._queues
        for report in hook.reports:
            reports.record_by_id(queues, hook.mail_id, report, time.time())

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
