"""Catch minified CSS that Jinja would read as a comment."""

import re
from itertools import pairwise

from jinja2 import TemplateSyntaxError
from jinja2.ext import Extension

_AT_RULE_THEN_ID = re.compile(r"@(?:media|supports|container|layer)\b[^{};@<]*+\{#[^\W\d]", re.IGNORECASE)
_ADVICE = "'{#' in this CSS starts a Jinja comment; write '{ #', or put the CSS in {% raw %}"


class MinifiedCssCheck(Extension):
    """Refuses `@media print{#menu{…}}`, which would silently swallow the template up to the end of its next comment."""

    def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
        if _AT_RULE_THEN_ID.search(source):
            # The added end lets a comment that is never closed be reported in the same words.
            tokens = pairwise(self.environment.lex(source + "#}", name, filename))
            before = ""
            for (line, kind, text), (_, _, after) in tokens:
                if kind == "comment_begin" and _AT_RULE_THEN_ID.search(before + text + after[:1]):
                    raise TemplateSyntaxError(_ADVICE, line, name, filename)
                before = text if kind == "data" else ""
        return source
