"""`cloudmail preview`."""

import sys
import tempfile
import webbrowser
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cloudmail.cli import values
from cloudmail.cli.program import FAILED, Templates, remark
from cloudmail.mail.limits import checked_text
from cloudmail.settings import given_or_environment


def preview(
    name: Annotated[str, Argument(metavar="NAME", help="A template, such as password_reset.")],
    language: Annotated[str | None, Option(metavar="TAG", help="[default: en]")] = None,
    templates: Templates = None,
    context: Annotated[Path | None, Option(metavar="FILE", help="Its variables, as JSON.")] = None,
    in_browser: Annotated[bool, Option("--open", help="Show it in a browser.")] = False,
) -> None:
    """Print a template's HTML. The stock mails have sample values."""
    from cloudmail.rendering import templates as engine  # Jinja and the inliner are slow to import.

    variables = engine.sample_context(name, language) | values.context(context)
    rendered = engine.Templates(given_or_environment("templates", templates)).render(name, language, variables)
    page = checked_text("the page", rendered.html)
    if not in_browser:
        sys.stdout.buffer.write(page.encode() + b"\n")
        return
    # The file stays, since a browser reads it after this program has ended. The BOM tells it the encoding.
    with tempfile.NamedTemporaryFile("wb", prefix="cloudmail-", suffix=".html", delete=False) as file:
        file.write(page.encode("utf-8-sig"))
    print(file.name)
    if not webbrowser.open(Path(file.name).as_uri()):
        remark("No browser was found, so open that file yourself.")
        raise typer.Exit(FAILED)
