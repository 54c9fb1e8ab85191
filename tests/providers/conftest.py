import contextlib

import pytest

from cloudmail.providers.resend.relay import ResendRelay
from cloudmail.providers.smtp.relay import SmtpRelay


@pytest.fixture
def connect(smtp):
    """Makes relays to the `smtp` server, and closes them."""
    with contextlib.ExitStack() as stack:

        def relay(*credentials, **options):
            return stack.enter_context(contextlib.closing(SmtpRelay(smtp.host, smtp.port, *credentials, **options)))

        yield relay


@pytest.fixture
def relay(connect):
    return connect()


@pytest.fixture
def resend_relay(resend_server):
    with contextlib.closing(ResendRelay()) as relay:
        yield relay
