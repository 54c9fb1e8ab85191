"""Credentials that come from the environment, and the rule that none goes to a host that it is not meant for."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote

from cloudmail.errors import ConfigurationError

SMTP_USERNAME, SMTP_PASSWORD, RESEND_KEY = "CLOUDMAIL_SMTP_USERNAME", "CLOUDMAIL_SMTP_PASSWORD", "RESEND_API_KEY"

_REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)


@dataclass(frozen=True)
class VariableUse:
    """A relay sends the value of an environment variable to a host."""

    variable: str
    host: str
    is_explicit: bool
    """The user chose it for this host. Otherwise it only fills in what the relay was not given."""


def variables_in(text: str) -> list[str]:
    """The name in each `${NAME}`."""
    return _REFERENCE.findall(text)


def resolve(in_url: str | None, host: str, default: str | None) -> tuple[str, list[VariableUse]]:
    """Read a URL's user or password, or the variable `default` if it has none. Also tell which variables it took."""
    if not in_url:
        value = _value(default) if default else ""
        return value, [VariableUse(default, host, is_explicit=False)] if default and value else []
    names = variables_in(in_url)
    if not names and re.fullmatch(r"\$\{.*\}", in_url):
        raise ConfigurationError("in a relay's URL, the NAME of ${NAME} has only letters, digits and _")
    if unset := next((name for name in names if not _value(name)), None):
        raise ConfigurationError(f"the relay's URL names ${{{unset}}}, which is not set or is empty")
    pieces = _REFERENCE.split(in_url)  # Text and names alternate.
    value = "".join(
        _value(each) if at % 2 else unquote(each, errors="surrogateescape") for at, each in enumerate(pieces)
    )
    return value, [VariableUse(name, host, is_explicit=True) for name in names]


def shared_by_accident(uses: Iterable[VariableUse]) -> dict[str, list[str]]:
    """Map each variable to its hosts, if it would go to several and was not chosen for all of them."""
    hosts: dict[str, set[str]] = {}
    implicit = set()
    for use in uses:
        hosts.setdefault(use.variable, set()).add(use.host.lower().removesuffix("."))
        if not use.is_explicit:
            implicit.add(use.variable)
    return {name: sorted(found) for name, found in hosts.items() if name in implicit and len(found) > 1}


def sharing_error(shared: dict[str, list[str]]) -> ConfigurationError:
    """Say which variables would go where, and what to write instead."""
    hosts = sorted({host for found in shared.values() for host in found})
    if RESEND_KEY in shared:
        fix = "give each ResendRelay its own api_key="
    else:
        forms = (f"smtp://${{USER_{at}}}:${{PASSWORD_{at}}}@{host}" for at, host in enumerate(hosts, 1))
        fix = f"name each host's own variables in its URL, as in '{' '.join(forms)}', and unset the shared ones"
    return ConfigurationError(
        f"{' and '.join(shared)} would go to {' and '.join(hosts)}, and a login belongs to one host: {fix}"
    )


def _value(variable: str) -> str:
    return os.environ.get(variable, "").rstrip("\r\n")  # A secret that was read from a file ends in a line break.
