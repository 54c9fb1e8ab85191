"""Serving the files behind download links."""

import logging
import threading
import time
from http import HTTPStatus
from typing import IO, cast

from werkzeug.utils import send_file
from werkzeug.wrappers import Request, Response
from werkzeug.wsgi import FileWrapper

from cloudmail.errors import CloudMailError
from cloudmail.features.files import downloads, storage
from cloudmail.features.files.downloads import Download
from cloudmail.features.queues import Queues
from cloudmail.features.tokens import Tokens
from cloudmail.stores.base import Contents
from cloudmail.web.pages import Pages

logger = logging.getLogger("cloudmail")

MOST_AT_ONCE = 40
"""Each holds a thread, and webhooks and unsubscribes need some too."""


class Downloads:
    def __init__(self, queues: Queues, tokens: Tokens | None, pages: Pages) -> None:
        self._queues = queues
        self._tokens = tokens
        self._pages = pages
        self._room = threading.BoundedSemaphore(MOST_AT_ONCE)

    def respond(self, request: Request, token: str) -> Response:
        download = self._tokens and downloads.download_of(self._tokens, token)
        if not download:
            return self._pages.respond(request, "invalid", HTTPStatus.NOT_FOUND)
        store = self._queues.named(download.queue)
        try:
            if not downloads.is_available(store, download, time.time()):
                return self._pages.respond(request, "expired", HTTPStatus.GONE, download.language)
        except CloudMailError as error:
            logger.error("a download was not served: %s", error)
            return self._unavailable(request, download)
        if not self._room.acquire(blocking=False):
            logger.warning("a download was turned away, since %d are under way: run more servers", MOST_AT_ONCE)
            return self._unavailable(request, download)
        try:
            response = _file(request, store.contents, download)
        except BaseException:
            self._room.release()
            raise
        response.call_on_close(self._room.release)
        return response

    def _unavailable(self, request: Request, download: Download) -> Response:
        response = self._pages.respond(request, "unavailable", HTTPStatus.SERVICE_UNAVAILABLE, download.language)
        response.headers["Retry-After"] = "60"
        return response


def _file(request: Request, contents: Contents, download: Download) -> Response:
    """Whatever the file is, it goes as bytes to save, so that it can never run as a page or script of this site."""
    # A server's own wrapper expects a file on disk, and would wait for the store in its main loop.
    environ = request.environ | {"wsgi.file_wrapper": lambda file, _: FileWrapper(file, storage.CHUNK)}
    environ.pop("HTTP_IF_MATCH", None)  # A link's file never changes.
    if _wants_all(request, download.size):
        environ.pop("HTTP_RANGE", None)
    reader = cast("IO[bytes]", storage.Reader(contents, download.link))
    response = send_file(
        reader,
        environ,
        "application/octet-stream",
        as_attachment=True,
        download_name=download.filename,
        conditional=False,
        etag=download.file,
    )
    response.direct_passthrough = False  # Or nobody would tell us that it is closed.
    response.content_length, response.accept_ranges = download.size, "bytes"
    response.headers["Cache-Control"] = "no-store"
    return response.make_conditional(environ, accept_ranges=True, complete_length=download.size)


def _wants_all(request: Request, size: int) -> bool:
    """A Range that we cannot read or serve in one piece is ignored, as RFC 9110 allows."""
    wanted = request.range
    return wanted is None or wanted.units != "bytes" or len(wanted.ranges) > 1 or wanted.ranges[0][0] < -size
