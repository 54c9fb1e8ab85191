"""Checks of the options that relays have in common."""

from cloudmail.errors import ConfigurationError

_DAY = 24 * 60 * 60


def checked_timeout(timeout: float) -> float:
    if not isinstance(timeout, int | float) or not 0 < timeout <= _DAY:
        raise ConfigurationError("a relay's timeout must be a number of seconds, above 0 and at most a day")
    return timeout
