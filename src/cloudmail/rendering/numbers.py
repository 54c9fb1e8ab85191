"""Counts in templates. They come as numbers from Python, and as text from a list of recipients."""

import re

from jinja2 import pass_context
from jinja2.runtime import Context

from cloudmail.rendering.blanks import is_blank
from cloudmail.rendering.errors import refuse

# A spreadsheet or a division writes 3 as "3.0". "3.000" may be three thousand, so it is not read.
_WHOLE = re.compile(r"([0-9]+)(?:[.,]00?)?")


@pass_context
def optional_number(context: Context, variable: str) -> int | None:
    """The whole number in the variable of that name, or None where it is absent or blank."""
    value = context.resolve(variable)
    if is_blank(value):
        return None
    return _whole(value, f"the variable {variable!r}")


def plural(value: object, one: str, few: str, many: str | None = None) -> str:
    """The form that suits the count, with the count in place of `#`.

    Two forms are for 1 and the rest, as in English. Three are for 1, 2 to 4, and the rest, as in Czech.
    """
    count = _whole(value, "the count given to 'plural'")
    form = one if count == 1 else few if many is None or 2 <= count <= 4 else many
    return form.replace("#", str(count))


def _whole(value: object, what: str) -> int:
    number = _WHOLE.fullmatch(str(value).strip()) or refuse(f"{what} must be a whole number, 0 or more")
    return int(number[1])
