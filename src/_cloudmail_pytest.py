"""The pytest plugin. It lives outside the package so that a test run imports cloudmail only if it uses the fixture."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from cloudmail.testing import CapturedMail


@pytest.fixture
def cloudmail_outbox() -> Iterator[list[CapturedMail]]:
    """The validated, rendered mails that any `EmailClient` is given during the test. None is stored or sent."""
    from cloudmail.testing import capture

    with capture() as outbox:
        yield outbox
