"""The mail that every contender sends: 5 KB of text and HTML, which compresses about as well as real mail does."""

import random
import textwrap
from typing import NamedTuple

SENDER = "Example Shop <shop@example.com>"
_VOCABULARY = """
    the a of to and in for with on your our we you is are will be has have this that order parcel invoice account
    delivery address payment receipt warehouse courier tracking number today tomorrow morning evening please thank
    question answer support team return refund within thirty days change cancel before leaves arrives between
    signature neighbour collect point opening hours price includes tax discount voucher member newsletter settings
    privacy terms product colour size quantity stock available again soon review experience helps other customers
"""
_CELL = '<tr><td style="padding:8px 24px;font-family:Helvetica,Arial,sans-serif;font-size:16px;color:#222222">'


class Fields(NamedTuple):
    to: str
    subject: str
    text: str
    html: str


def _paragraphs():
    chance = random.Random(0)
    for _ in range(8):
        words = " ".join(chance.choices(_VOCABULARY.split(), k=38))
        yield textwrap.fill(f"{words.capitalize()}.", 72)


_TEXT = "\n\n".join(_paragraphs())
_ROWS = "\n".join(f"{_CELL}\n{paragraph}\n</td></tr>" for paragraph in _paragraphs())
SIZE = len(_TEXT) + len(_ROWS)


def recipient(number):
    return f"customer{number}@example.org"


def fields(number):
    heading = f"Order {number} is on its way"
    html = f"<!doctype html>\n<html><body><h1>{heading}</h1><table>\n{_ROWS}\n</table></body></html>\n"
    return Fields(recipient(number), heading, f"{heading}\n\n{_TEXT}\n", html)
