"""From the `relay` setting to the relays, in order of preference."""

import inspect
import os
import re
from collections.abc import Sequence
from typing import TypeAlias

from cloudmail.errors import ConfigurationError
from cloudmail.providers import credentials
from cloudmail.providers.base import IEmailRelay
from cloudmail.providers.profile import profile_of
from cloudmail.providers.urls import relay_from_url

RelaysLike: TypeAlias = IEmailRelay | str | Sequence[IEmailRelay | str]

DEFAULT_RELAY = "file:sent-mail"
_BETWEEN_URLS = re.compile(r"[\s,]+(?=(?:smtps?|resend|file|python):)")


def named_relays(given: RelaysLike | None, *, is_store_set: bool) -> list[IEmailRelay | str]:
    if given is None:
        given = list(filter(None, _BETWEEN_URLS.split(os.environ.get("CLOUDMAIL_RELAY", "").strip())))
    named = _listed(given)
    if not named and is_store_set:
        raise ConfigurationError(
            "a store is set but no relay, and real mail must not drain into a folder by accident: "
            "set --relay or CLOUDMAIL_RELAY to smtp://USER:PASSWORD@HOST:587, resend:// or file:DIR"
        )
    return named or [DEFAULT_RELAY]


def variables_in_urls(given: RelaysLike | None) -> list[str]:
    """The variables that these relays name as `${NAME}`, and those that the environment's relays do."""
    urls = [each for each in _listed(given or []) if isinstance(each, str)]
    return credentials.variables_in(" ".join([*urls, os.environ.get("CLOUDMAIL_RELAY", "")]))


def to_relays(named: Sequence[object]) -> list[IEmailRelay]:
    """Make the relays of one worker. Raises if they would give one host's credentials to another."""
    relays = [to_relay(each) for each in named]
    if shared := credentials.shared_by_accident(use for relay in relays for use in profile_of(relay).variables):
        raise credentials.sharing_error(shared)
    return relays


def to_relay(named: object) -> IEmailRelay:
    if isinstance(named, str):
        return relay_from_url(named)
    if not isinstance(named, IEmailRelay) or isinstance(named, type):
        raise ConfigurationError(
            f"relay must be a URL or an object with a relay(mail) method, not {type(named).__name__}"
        )
    if inspect.iscoroutinefunction(named.relay):
        # Calling it would return at once, and returning means that the mail was accepted.
        raise ConfigurationError(f"the relay method of {type(named).__name__} is async: make it a plain def")
    return named


def _listed(given: RelaysLike) -> list[IEmailRelay | str]:
    return list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]
