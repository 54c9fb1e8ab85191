"""WSGI apps, which run alone or mount under any prefix. They need the `web` extra."""

try:
    import werkzeug  # noqa: F401
except ImportError:
    raise ImportError("cloudmail.web needs Werkzeug: install cloudmail with its web extra") from None

from cloudmail.web.console.app import console_app
from cloudmail.web.public import public_app

__all__ = ["console_app", "public_app"]
