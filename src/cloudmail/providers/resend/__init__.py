"""Resend, through its SDK, which is loaded only for a relay or a webhook."""

from cloudmail.errors import ConfigurationError
from cloudmail.providers.provider import LIMIT_OPTIONS, Provider, read_options
from cloudmail.providers.resend.relay import KEY_VARIABLE, ResendBatching, ResendRelay
from cloudmail.providers.resend.webhook import WEBHOOK


def _open(url: str) -> ResendRelay:
    address, _, query = url.removeprefix("resend:").partition("?")
    if address.strip("/"):
        raise ConfigurationError("resend:// takes no key or host: set RESEND_API_KEY, and RESEND_API_URL if need be")
    return ResendRelay(**read_options(query, {"timeout": float, **LIMIT_OPTIONS}))


PROVIDER = Provider(
    title="Resend",
    forms=("resend://",),
    open=_open,
    secrets=(KEY_VARIABLE,),
    sdk_loggers=("resend",),
    repeatable_for=ResendBatching.repeatable_for,
    webhook=WEBHOOK,
)
