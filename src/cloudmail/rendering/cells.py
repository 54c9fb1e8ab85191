"""Numbers and times as a template gets them: from Python, or as the text of a CSV cell or a JSON file."""

import re
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

from jinja2 import Undefined

from cloudmail.mail.limits import is_text
from cloudmail.rendering.errors import refuse

_MOST_DIGITS = 40
_PLAIN = re.compile(r"[+-]?(?=.?[0-9])[0-9]*(?:[.,][0-9]+)?(?:[eE][+-]?[0-9]{1,3})?")
_GROUPED = re.compile(r"([+-]?[1-9][0-9]{0,2}([.,' ])[0-9]{3}(?:\2[0-9]{3})*)(?:(?!\2)[.,]([0-9]+))?")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_AS_TYPED = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u2009": " ", "’": "'", "−": "-"})
_DAY_FIRST = re.compile(r"([0-9]{1,2})\. ?([0-9]{1,2})\. ?([0-9]{4})")
_YEAR_FIRST = re.compile(r"([0-9]{4})[-/]([0-9]{1,2})[-/]([0-9]{1,2})")
_TIME_OF_DAY = re.compile(r"[T ]([0-9]{1,2})(:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?(?:Z| ?[+-][0-9:]{2,5})?)")


def as_number(value: object, what: str, *, takes_three_decimals: bool) -> Decimal:
    """Read a number with either decimal mark and any grouping. What could be two different numbers is refused."""
    number = None
    if isinstance(value, Decimal | int) and not isinstance(value, bool):
        number = Decimal(value)
    elif isinstance(value, float):
        number = Decimal(f"{value:.15g}")  # Without the noise of 0.1 + 0.2.
    elif text := _text_of(value):
        if (mark := _THOUSANDS.fullmatch(text)) and (mark[1] == "," or not takes_three_decimals):
            refuse(
                f"{what} could have a thousands separator or three decimals: write 1234 or 1234.50, or use number(3)"
            )
        if _PLAIN.fullmatch(text):
            number = Decimal(text.replace(",", "."))
        elif grouped := _GROUPED.fullmatch(text):
            number = Decimal(grouped[1].replace(grouped[2], "") + (f".{grouped[3]}" if grouped[3] else ""))
    if number is None or not number.is_finite():
        refuse(f"{what} must be a number, such as 1234.50, with no currency or unit")
    if abs(number.adjusted()) > _MOST_DIGITS or len(number.as_tuple().digits) > _MOST_DIGITS:
        refuse(f"{what} has more than {_MOST_DIGITS} digits")
    return number


def as_time(value: object, what: str) -> date | datetime:
    """Read ISO text, or a date with dots, which has the day first. With slashes the month may come first, or not."""
    if isinstance(value, date):
        return value
    text = re.sub(r" ?UTC$", "Z", _text_of(value))
    if found := _DAY_FIRST.match(text) or _YEAR_FIRST.match(text):
        year, month, day = found.groups()[:: -1 if found.re is _DAY_FIRST else 1]
        iso, rest = f"{year}-{month:0>2}-{day:0>2}", text[found.end() :]
        with suppress(ValueError):
            if time := _TIME_OF_DAY.fullmatch(rest):
                return datetime.fromisoformat(f"{iso}T{time[1]:0>2}{time[2]}")
            if not rest:
                return date.fromisoformat(iso)
    return refuse(
        f"{what} must be a date or a time, written with the year first, such as 2030-01-31 or 2030-01-31T09:00Z"
    )


def _text_of(value: object) -> str:
    is_missing = isinstance(value, Undefined)  # Turning that into text raises the error that names the variable.
    return str(value).translate(_AS_TYPED).strip() if is_missing or is_text(value) else ""
