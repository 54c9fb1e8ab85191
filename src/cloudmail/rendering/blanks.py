"""What counts as no value in a template. Forms, databases and spreadsheets each have their own way to say it."""

from jinja2 import Undefined

from cloudmail.mail.limits import is_text


def is_blank(value: object) -> bool:
    if value is None or value is False or isinstance(value, Undefined):
        return True
    return is_text(value) and not str(value).strip()
