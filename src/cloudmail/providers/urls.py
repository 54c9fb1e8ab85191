"""The relay that a URL names. A URL may hold a password anywhere, so no error here quotes one."""

import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from cloudmail.errors import ConfigurationError
from cloudmail.providers import credentials
from cloudmail.providers.base import IEmailRelay
from cloudmail.providers.folder import FolderRelay
from cloudmail.providers.limits import parse_limits
from cloudmail.providers.resend.relay import ResendRelay
from cloudmail.providers.smtp.relay import SmtpRelay
from cloudmail.providers.wrappers import LimitedRelay
from cloudmail.scrub import scrub

_FORMS = "smtp://USER:PASSWORD@HOST:587, smtps://USER:PASSWORD@HOST:465, resend://, file:DIR or python:MODULE:FACTORY"
_ESCAPE = "percent-encode any / ? # [ ] in the password, or write ${NAME} for the variable that holds it"
_LIMITS = {"rate": str, "quota": str}


def relay_from_url(url: str) -> IEmailRelay:
    scheme, colon, rest = url.strip().partition(":")
    match scheme.lower() + colon:
        case "smtp:" | "smtps:":
            return _smtp(scheme.lower(), rest)
        case "resend:":
            return _resend(rest)
        case "file:":
            return _with_limits(_folder, "file", rest)
        case "python:":
            return _with_limits(_own, "python", rest)
    is_scheme = rest.startswith("//") and re.fullmatch(r"[\w+]{1,20}", scheme)
    raise ConfigurationError(f"{f'{scheme}:// is no known' if is_scheme else 'that is not a'} relay URL: use {_FORMS}")


def _smtp(scheme: str, rest: str) -> SmtpRelay:
    try:
        url = urlsplit(f"{scheme}:{rest}")
    except ValueError:
        raise ConfigurationError(f"the SMTP relay's URL cannot be read: {_ESCAPE}") from None
    if url.netloc and "@" in url.path + url.query + url.fragment:
        raise ConfigurationError(f"the SMTP relay's URL has an @ after its host: {_ESCAPE}")
    if not url.hostname or url.path.strip("/") or url.fragment:
        raise ConfigurationError(f"the SMTP relay's URL must have the form {scheme}://USER:PASSWORD@HOST:PORT")
    try:
        port = url.port
    except ValueError:
        raise ConfigurationError("the SMTP relay's port must be a number from 1 to 65535, after HOST:") from None
    options = _options(
        url.query, {"tls": str.lower, "auth": str.lower, "cafile": str, "connections": int, "timeout": float, **_LIMITS}
    )
    if scheme == "smtps" and options.setdefault("tls", "implicit") != "implicit":
        raise ConfigurationError("smtps:// is always TLS from the start: use smtp:// with ?tls=")
    if port is None:
        port = 465 if scheme == "smtps" else 587
    username, for_username = credentials.resolve(url.username, url.hostname, credentials.SMTP_USERNAME)
    # Entra takes no password, so the variable is meant for another URL.
    default = None if options.get("auth") == "entra" else credentials.SMTP_PASSWORD
    password, for_password = credentials.resolve(url.password, url.hostname, default)
    relay = SmtpRelay(url.hostname, port, username, password, **options)
    relay._variables = (*for_username, *for_password)
    return relay


def _resend(rest: str) -> ResendRelay:
    address, _, query = rest.partition("?")
    if address.strip("/"):
        raise ConfigurationError("resend:// takes no key or host: set RESEND_API_KEY, and RESEND_API_URL if need be")
    return ResendRelay(**_options(query, {"timeout": float, **_LIMITS}))


def _with_limits(make: Callable[[str], IEmailRelay], scheme: str, rest: str) -> IEmailRelay:
    """A folder's name may hold a question mark, so only these options start a query."""
    place, *query = re.split(r"\?(?=(?:rate|quota)=)", rest, maxsplit=1)
    options = _options("".join(query), _LIMITS)
    limits = parse_limits(f"{scheme}:{place}", options.get("rate"), options.get("quota"))
    return make(place) if limits is None else LimitedRelay(make(place), limits)


def _folder(rest: str) -> FolderRelay:
    path = unquote(rest.removeprefix("//")) if rest.startswith("//") else rest
    if not path:
        raise ConfigurationError("file: needs a folder, as in file:sent-mail")
    return FolderRelay(os.path.expanduser(path))  # noqa: PTH111 - Path's own raises for an unknown user.


def _own(rest: str) -> IEmailRelay:
    if not (names := re.fullmatch(r"(\w+(?:\.\w+)*):(\w+(?:\.\w+)*)", rest)):
        raise ConfigurationError("a relay of your own is named as python:package.module:factory")
    # A console script, unlike `python -m`, does not look in the current directory. Last, it can shadow nothing.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        found: Any = reduce(getattr, names[2].split("."), importlib.import_module(names[1]))
        relay = found if isinstance(found, IEmailRelay) and not isinstance(found, type) else found()
    except Exception as error:
        cause = scrub(f"{type(error).__name__}: {error}")
        raise ConfigurationError(f"the relay python:{rest} cannot be loaded: {cause}") from None
    if not isinstance(relay, IEmailRelay) or isinstance(relay, type):
        raise ConfigurationError(f"python:{rest} gave {type(relay).__name__}, not an object with a relay(mail) method")
    if inspect.iscoroutinefunction(relay.relay):
        # Calling it would return at once, and returning means that the mail was accepted.
        raise ConfigurationError(f"the relay method of python:{rest} is async: make it a plain def")
    return relay


def _options(query: str, known: Mapping[str, Callable[[str], object]]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for name, text in parse_qsl(query.replace("+", "%2B"), keep_blank_values=True):
        if name not in known:
            shown = f" {name!r}" if re.fullmatch(r"[a-z_-]{1,20}", name) else ""
            raise ConfigurationError(f"the relay's URL has an unknown option{shown}: it takes {', '.join(known)}")
        if name in _LIMITS and options.get(name, text) != text:
            raise ConfigurationError(f"the relay's option {name} is given twice, and a relay has one")
        if not text:
            raise ConfigurationError(f"the relay's option {name} has no value")
        try:
            options[name] = known[name](text)
        except ValueError:
            raise ConfigurationError(f"the relay's option {name} must be a number, as in ?{name}=10") from None
    return options
