"""Relaying through an SMTP server."""

import ipaddress
import os
import re
import ssl
from collections.abc import Callable
from functools import cache
from typing import Literal

from cloudmail.errors import ConfigurationError
from cloudmail.relays.base import OutgoingMail, RelayResult
from cloudmail.relays.options import checked_timeout
from cloudmail.relays.smtp.connection import Account
from cloudmail.relays.smtp.delivery import Delivery
from cloudmail.relays.smtp.pool import Pool


class SmtpRelay:
    """Sends over connections that it opens when needed and keeps for the next mail.

    Unless `tls` says otherwise, port 465 is TLS from the start and any other port must offer STARTTLS; only a server
    on loopback may do without. Certificates are always verified, against `cafile` if it is given. `token` takes the
    place of `password`: it is called for each new connection, and returns an OAuth access token for XOAUTH2.
    `connections` limits how many are open at once, and `timeout` is the seconds to wait for any one reply.
    """

    def __init__(
        self,
        host: str,
        port: int = 587,
        username: str | None = None,
        password: str | None = None,
        *,
        tls: Literal["starttls", "implicit", "off"] | None = None,
        cafile: str | os.PathLike[str] | None = None,
        token: Callable[[], str] | None = None,
        connections: int | None = None,
        timeout: float = 60,
    ) -> None:
        _check_address(host, port)
        _check_credentials(username, password, token)
        if tls not in ("starttls", "implicit", "off", None):
            raise ConfigurationError("the SMTP relay's tls must be starttls, implicit or off")
        if connections is not None and (not isinstance(connections, int) or connections < 1):
            raise ConfigurationError("the SMTP relay's connections must be a whole number, 1 or more")
        self.connections = connections
        self._account = Account(
            host=host,
            port=port,
            tls=tls or ("implicit" if port == 465 else "if offered" if _is_loopback(host) else "starttls"),
            context=_context(cafile),
            timeout=checked_timeout(timeout),
            username=username or None,
            password=password or None,
            token=token,
        )
        self._pool = Pool(self._account, connections)

    def relay(self, mail: OutgoingMail) -> RelayResult:
        return Delivery(mail).through(self._pool)

    def close(self) -> None:
        self._pool.close()

    def __repr__(self) -> str:
        return f"SmtpRelay({self._account.host!r}, {self._account.port})"

    def __str__(self) -> str:
        return str(self._account)

    def _check(self) -> str:
        with self._pool.connection(fresh=True) as connection:
            tls = f"{connection.tls_version} with a trusted certificate" if connection.tls_version else "no TLS"
            connection.close()
        return f"connected, {tls}, {'login accepted' if self._account.username else 'no login'}"


def _check_address(host: str, port: int) -> None:
    is_name = isinstance(host, str) and re.fullmatch(r"(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?", host)
    if not is_name and _ip_address(host) is None:
        raise ConfigurationError("the SMTP relay's host must be a bare name or address, such as smtp.example.com")
    if not isinstance(port, int) or not 0 < port < 65536:
        raise ConfigurationError("the SMTP relay's port must be a number from 1 to 65535")


def _check_credentials(username: str | None, password: str | None, token: Callable[[], str] | None) -> None:
    for name, value in (("username", username), ("password", password)):
        if value is not None and (not isinstance(value, str) or re.search("[\0\ud800-\udfff]", value)):
            raise ConfigurationError(f"the SMTP relay's {name} must be text that can be written as UTF-8")
    if token is not None and (password or not callable(token)):
        raise ConfigurationError("the SMTP relay's token is a function that returns one, given in place of a password")
    if username and not (password or token):
        raise ConfigurationError("the SMTP relay has a username but no password: add it, or CLOUDMAIL_SMTP_PASSWORD")
    if (password or token) and not username:
        raise ConfigurationError("the SMTP relay has a secret but no username: add it, or CLOUDMAIL_SMTP_USERNAME")


def _context(cafile: str | os.PathLike[str] | None) -> Callable[[], ssl.SSLContext]:
    """The system's certificates are slow to load, so that waits for a server that speaks TLS."""
    if cafile is None:
        return cache(ssl.create_default_context)
    try:
        context = ssl.create_default_context(cafile=cafile)
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise ConfigurationError(f"the SMTP relay's cafile {os.fspath(cafile)!r} cannot be used: {cause}") from None
    return lambda: context


def _is_loopback(host: str) -> bool:
    address = _ip_address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(str(host))
    except ValueError:
        return None
