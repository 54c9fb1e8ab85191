"""The pages that a recipient sees, in the brand and the languages of the mail templates."""

from http import HTTPStatus

from werkzeug.wrappers import Request, Response

from cloudmail.rendering.templates import Templates

_LANGUAGES_CONSIDERED = 10
_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src https: data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


class Pages:
    """The steps of one page."""

    def __init__(self, templates: Templates, name: str) -> None:
        self._templates = templates
        self._name = f"pages/{name}"
        templates.page(self._name, [], {"step": "invalid"})  # A fault in the user's own page shows at start-up.

    def respond(self, request: Request, step: str, status: HTTPStatus, language: str = "") -> Response:
        """Show the page in the mail's language, or else in the browser's."""
        accepted = [tag for tag, quality in request.accept_languages[:_LANGUAGES_CONSIDERED] if quality]
        page = self._templates.page(self._name, [language, *accepted], {"step": step})
        return Response(page, status, {"Content-Security-Policy": _POLICY}, mimetype="text/html")
