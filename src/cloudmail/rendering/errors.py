"""Say why a template failed, and where, without quoting a value from its context."""

import re
import traceback
from pathlib import Path
from typing import NoReturn

import jinja2
from css_inline import InlineError

_MISSING_VARIABLE = re.compile(r"'([^\s']+)' is undefined")
_MISSING_KEY = re.compile(r".* has no (?:attribute|element) '?(.*?)'?")


class _RefusalError(Exception):
    """Its text is written for the user and holds no value."""


def refuse(reason: str) -> NoReturn:
    """Stop rendering, and give `reason` as the cause."""
    raise _RefusalError(reason)


def explain(error: Exception) -> str:
    """One line with the cause of `error`, and the place in a template where it arose."""
    # Jinja marks the frames that stand for a line of a template.
    places = [
        (Path(frame.f_code.co_filename), line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if "__jinja_exception__" in frame.f_globals
    ]
    cause = _cause(error, {file for file, _ in places})
    if not places:
        return cause
    file, line = places[-1]
    if isinstance(error, jinja2.TemplateSyntaxError) and not error.filename and error.name:
        file = Path(error.name)  # For a comment or a raw block that is never closed, Jinja puts the file here.
    return f"{cause} ({file.name}, line {line})"


def _cause(error: Exception, files: set[Path]) -> str:
    match error:
        case _RefusalError():
            return str(error)
        case jinja2.TemplateSyntaxError():
            return f"syntax error: {error.message}"
        case jinja2.UndefinedError() if missing := _MISSING_VARIABLE.fullmatch(str(error)):
            return f"the variable {missing[1]!r} is missing"
        case jinja2.UndefinedError() if missing := _MISSING_KEY.fullmatch(str(error)):
            return f"the attribute or key {_as_written(missing[1], files)} is missing"
        case jinja2.TemplateNotFound():
            return f"the file {_as_written(str(error.name), files)} is missing"
        case UnicodeDecodeError(encoding="utf-8"):
            return "it, or a file that it uses, is not UTF-8; save it as UTF-8"
        case InlineError():
            return "its CSS cannot be parsed"
        case _:
            return f"rendering raised {type(error).__name__}"


def _as_written(word: str, files: set[Path]) -> str:
    """Quote `word` only if a template spells it out: in `prices[token]` the key is a value."""
    sources = (file.read_text(encoding="utf-8", errors="replace") for file in files if file.is_file())
    return repr(word) if any(word in source for source in sources) else "named by a variable"
