"""Limits for a relay that has no keywords for them, such as a folder or one of the user's own."""

from dataclasses import replace

from cloudmail.providers.base import IEmailRelay, OutgoingMail, RelayResult
from cloudmail.providers.limits import Limits
from cloudmail.providers.profile import profile_of


class LimitedRelay:
    """Wraps a relay, and only adds to what it declares. The dispatcher keeps the limits."""

    def __init__(self, relay: IEmailRelay, limits: Limits) -> None:
        self._inner = relay
        self._profile = replace(profile_of(relay), limits=limits)

    def relay(self, mail: OutgoingMail) -> RelayResult | None:
        return self._inner.relay(mail)

    def close(self) -> None:
        if close := getattr(self._inner, "close", None):
            close()
