"""The mail of the upgrade tests, in words that every release understands. An address's local part names its case."""

import random

from cloudmail import Attachment, MailMessage

NOISE = random.Random(0).randbytes(100_000)
QUEUES = ("main", "killed", "resend", "features", "lists", "lapsed", "lapsed-paused")


def address(name):
    return f"{name}@example.com"


def mail(*names, subject="Hello", is_large=False, **fields):
    files = [Attachment("noise.bin", NOISE)] if is_large else []
    to = list(map(address, names))
    return MailMessage(sender=address("shop"), to=to, subject=subject, text="Hi", attachments=files, **fields)


def people(name, count):
    return [f"{name}{number}" for number in range(count)]


def news(name, count, **fields):
    return [mail(person, **fields) for person in people(name, count)]
