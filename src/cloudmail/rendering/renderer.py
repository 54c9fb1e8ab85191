"""Replacing a message's template with what it renders to, at `send()` or in the dispatcher."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from cloudmail.mail.frozen import FrozenMap
from cloudmail.mail.limits import checked_line, checked_text
from cloudmail.mail.message import MailMessage
from cloudmail.settings import given_or_environment

if TYPE_CHECKING:
    from cloudmail.rendering.templates import Templates


class Renderer:
    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self._folder = given_or_environment("templates", folder)
        self._templates = None if self._folder is None else self._load()  # A wrong folder is an error at start-up.

    def render(self, message: MailMessage, *, draft: bool = False) -> MailMessage:
        if message.template is None:
            return message
        self._templates = self._templates or self._load()
        rendered = self._templates.render(message.template, message.language, message.context, draft=draft)
        return message._with(
            subject=checked_line("subject", rendered.subject),
            html=checked_text("html", rendered.html),
            text=checked_text("text", rendered.text),
            template=None,
            context=FrozenMap({}),
            language=None,
        )

    def _load(self) -> Templates:
        from cloudmail.rendering.templates import Templates  # Jinja and the inliner are slow to import.

        return Templates(self._folder)
