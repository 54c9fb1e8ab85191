"""The page that a recipient sees, in the brand and the languages of the mail templates."""

import os
from http import HTTPStatus

from werkzeug.wrappers import Request, Response

from cloudmail.rendering.templates import Templates

_PAGE = "unsubscribe"
_LANGUAGES_CONSIDERED = 10
_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src https: data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


class Pages:
    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self._templates = Templates(folder)
        self._templates.page(_PAGE, [], {"step": "ask"})  # A fault in the user's own page shows at start-up.

    def respond(self, request: Request, step: str, status: HTTPStatus, language: str = "") -> Response:
        """Show the page in the mail's language, or else in the browser's."""
        accepted = [tag for tag, quality in request.accept_languages[:_LANGUAGES_CONSIDERED] if quality]
        page = self._templates.page(_PAGE, [language, *accepted], {"step": step})
        return Response(page, status, {"Content-Security-Policy": _POLICY}, mimetype="text/html")
