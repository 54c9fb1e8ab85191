"""Counts, times and lengths of time, as the pages write them."""

from datetime import UTC, datetime

from markupsafe import Markup

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


def count(number: int, noun: str = "mail") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def duration(seconds: float) -> str:
    for unit, length in _UNITS:
        if seconds >= 1.5 * length:
            return count(round(seconds / length), unit)
    return count(round(seconds), "second")


def relative(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    return "just now" if -1 < seconds < 5 else f"{duration(seconds)} ago" if seconds > 0 else f"in {duration(-seconds)}"


def when(moment: datetime) -> str:
    year = "" if moment.year == datetime.now(UTC).year else f" {moment.year}"
    return f"{moment.day} {moment:%b}{year}, {moment:%H:%M:%S} UTC"


def time_tag(moment: datetime) -> Markup:
    return Markup('<time datetime="{}">{}</time>').format(moment.isoformat(timespec="seconds"), when(moment))


def size(length: int) -> str:
    return f"{length / 1e6:,.1f} MB" if length >= 1e6 else f"{max(length / 1e3, 1):.0f} KB"


def sentence(text: str) -> str:
    """Turn an error's text into a sentence."""
    starts_with_url = "://" in text.partition(" ")[0]
    return (text if starts_with_url else text[:1].upper() + text[1:]).rstrip(".") + "."
