"""Any SMTP server. A provider that speaks SMTP builds on `SmtpRelay`, with a `Dialect` of its own."""

from cloudmail.errors import ConfigurationError
from cloudmail.providers import credentials
from cloudmail.providers.provider import LIMIT_OPTIONS, Provider, read_options, split_url
from cloudmail.providers.smtp.relay import SmtpRelay

OPTIONS = {"tls": str.lower, "auth": str.lower, "cafile": str, "connections": int, "timeout": float, **LIMIT_OPTIONS}
"""The keywords of `SmtpRelay` that a URL may give."""

_USERNAME, _PASSWORD = "CLOUDMAIL_SMTP_USERNAME", "CLOUDMAIL_SMTP_PASSWORD"


def _open(url: str) -> SmtpRelay:
    parts = split_url(url, "SMTP")
    if not parts.hostname or parts.path.strip("/") or parts.fragment:
        raise ConfigurationError(f"the SMTP relay's URL must have the form {parts.scheme}://USER:PASSWORD@HOST:PORT")
    options = read_options(parts.query, OPTIONS)
    if parts.scheme == "smtps" and options.setdefault("tls", "implicit") != "implicit":
        raise ConfigurationError("smtps:// is always TLS from the start: use smtp:// with ?tls=")
    if (port := parts.port) is None:
        port = 465 if parts.scheme == "smtps" else 587
    username, for_username = credentials.resolve(parts.username, parts.hostname, _USERNAME)
    # Entra takes no password, so the variable is meant for another URL.
    default = None if options.get("auth") == "entra" else _PASSWORD
    password, for_password = credentials.resolve(parts.password, parts.hostname, default)
    return SmtpRelay(parts.hostname, port, username, password, **options, _variables=[*for_username, *for_password])


PROVIDER = Provider(
    title="SMTP",
    forms=("smtp://USER:PASSWORD@HOST:587", "smtps://USER:PASSWORD@HOST:465"),
    open=_open,
    settings=("smtp_username", "smtp_password"),
    secrets=(_PASSWORD,),
)
