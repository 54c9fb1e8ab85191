"""For an application's own tests. Under pytest, the `cloudmail_outbox` fixture does the same."""

from collections.abc import Iterator
from contextlib import contextmanager

from cloudmail import client
from cloudmail.mail.message import MailMessage

__all__ = ["capture"]


@contextmanager
def capture() -> Iterator[list[MailMessage]]:
    """Collect the validated, rendered mails that any `EmailClient` is given, in any thread. None is stored or sent."""
    outbox: list[MailMessage] = []
    outer, client.captured = client.captured, outbox
    try:
        yield outbox
    finally:
        client.captured = outer
