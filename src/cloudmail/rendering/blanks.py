"""What counts as no value in a template. Forms, databases and spreadsheets each have their own way to say it."""

from jinja2 import Undefined


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or value is False or isinstance(value, Undefined)
