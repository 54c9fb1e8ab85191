"""The filters `money`, `number`, `date` and `datetime`, which write a value as the mail's language does."""

import decimal
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import date, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from babel import Locale, UnknownLocaleError, dates, numbers
from jinja2 import pass_context

from cloudmail.rendering.cells import as_number, as_time
from cloudmail.rendering.errors import refuse

# A macro that is imported without its context has no variable to read the language from.
_languages: ContextVar[tuple[str, ...]] = ContextVar("languages", default=())
_DATE_FIELDS, _TIME_FIELDS, _ZONE_FIELDS = "GyQqMLwdEec", "aBhHKkmsS", "zZOvVXx"
_AS_ON_INVOICES = decimal.Context(prec=100, rounding=decimal.ROUND_HALF_UP)


@contextmanager
def in_language(tags: Iterable[str]) -> Iterator[None]:
    """Let the filters write in the first of these languages that Babel knows."""
    token = _languages.set(tuple(tags))
    try:
        yield
    finally:
        _languages.reset(token)


# Each takes the context only so that Jinja does not apply it to a constant once, when it compiles the template.
@pass_context
def money(_: object, value: object, currency: object = None) -> str:
    code = str(currency).strip().upper()
    if not _is_currency(code):
        refuse("the currency given to 'money' must be a code such as EUR, as in money('EUR')")
    places = numbers.get_currency_precision(code)
    amount = as_number(value, "the amount given to 'money'", takes_three_decimals=places >= 3)
    with decimal.localcontext(_AS_ON_INVOICES):
        return numbers.format_currency(_rounded(amount, places), code, locale=_locale())


@pass_context
def number(_: object, value: object, places: int | None = None) -> str:
    """Keep every decimal that is not a trailing zero, or else round to exactly `places`."""
    if places is not None and not (isinstance(places, int) and 0 <= places <= 40):
        refuse("the places given to 'number' must be a whole number, as in number(2)")
    amount = as_number(value, "the value given to 'number'", takes_three_decimals=(places or 0) >= 3)
    with decimal.localcontext(_AS_ON_INVOICES):
        if places is None:
            return numbers.format_decimal(amount, locale=_locale(), decimal_quantization=False)
        whole = _locale().decimal_formats[None].pattern.partition(".")[0]
        return numbers.format_decimal(_rounded(amount, places), f"{whole}.{'0' * places}".rstrip("."), _locale())


@pass_context
def date_filter(_: object, value: object, format: str = "medium", zone: str | None = None) -> str:
    moment = _in_zone(as_time(value, "the value given to 'date'"), zone)
    return dates.format_date(moment, _checked_format(format, _DATE_FIELDS), _locale())


@pass_context
def datetime_filter(_: object, value: object, format: str | None = None, zone: str | None = None) -> str:
    """By default write the date, the time to the minute, and the zone if it has one."""
    moment, locale = _in_zone(as_time(value, "the value given to 'datetime'"), zone), _locale()
    if not isinstance(moment, datetime):
        refuse("the value given to 'datetime' has no time of day: use 'date'")
    if moment.tzinfo is None and format in ("long", "full"):
        refuse(f"the value given to 'datetime' has no time zone, which the {format} format shows")
    if format is not None:
        fields = _DATE_FIELDS + _TIME_FIELDS + (_ZONE_FIELDS if moment.tzinfo else "")
        return dates.format_datetime(moment, _checked_format(format, fields), locale=locale)
    parts = dates.format_time(moment.time(), "short", locale=locale), dates.format_date(moment, "medium", locale)
    text = str(dates.get_datetime_format("medium", locale)).replace("'", "").format(*parts)
    return f"{text} {name}" if (name := moment.tzname()) else text


FILTERS = {"money": money, "number": number, "date": date_filter, "datetime": datetime_filter}


def _rounded(amount: decimal.Decimal, places: int) -> decimal.Decimal:
    """Round so that nothing shows as minus zero."""
    return round(amount, places) + 0


def _checked_format(format: object, fields: str) -> str:
    """Babel prints nonsense for the patterns of strftime, Django and Moment.js, so those are refused."""
    text = str(format)
    if text in ("short", "medium", "long", "full"):
        return text
    unquoted = re.sub(r"'[^']*'", "", text)
    if not unquoted.strip() or "%" in unquoted or not set(re.findall(r"[A-Za-z]", unquoted)) <= set(fields):
        refuse(
            "a date's format must be short, medium, long, full or a pattern such as 'd MMM y' or 'yyyy-MM-dd HH:mm', "
            "with only the fields that the value has"
        )
    return text


def _in_zone(moment: date, zone: str | None) -> date:
    if zone is None or not isinstance(moment, datetime):
        return moment
    if moment.tzinfo is None:
        refuse("a time without a zone cannot be moved to another")
    try:
        return moment.astimezone(ZoneInfo(str(zone).strip()))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        refuse("the zone must be a name such as Europe/Prague")


def _locale() -> Locale:
    return _first_known(_languages.get())


@lru_cache(maxsize=256)
def _first_known(tags: tuple[str, ...]) -> Locale:
    for tag in tags:
        with suppress(UnknownLocaleError, ValueError):
            return Locale.parse(tag, sep="-")
    return Locale("en")


@lru_cache(maxsize=256)
def _is_currency(code: str) -> bool:
    return numbers.is_currency(code)
