"""For an application's own tests. Under pytest, the `cloudmail_outbox` fixture does the same."""

from collections.abc import Iterator
from contextlib import contextmanager

from cloudmail import capturing
from cloudmail.capturing import CapturedMail

__all__ = ["CapturedMail", "capture"]


@contextmanager
def capture() -> Iterator[list[CapturedMail]]:
    """Collect the validated, rendered mails that any `EmailClient` is given, in any thread. None is stored or sent."""
    outbox: list[CapturedMail] = []
    outer, capturing.outbox = capturing.outbox, outbox
    try:
        yield outbox
    finally:
        capturing.outbox = outer
