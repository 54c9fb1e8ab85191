"""Where an SMTP server is, how to log in to it, and how long to wait for it."""

import ssl
from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from typing import Literal, Self


@dataclass(frozen=True)
class Timeouts:
    """Seconds to wait at each stage. From the greeting on, the defaults are those of RFC 5321, section 4.5.3.2."""

    connect: float = 15
    greeting: float = 300
    command: float = 300
    data_start: float = 120
    data_block: float = 180
    data_end: float = 600

    @classmethod
    def all_of(cls, seconds: float) -> Self:
        return cls(*(seconds for _ in astuple(cls())))


@dataclass(frozen=True, kw_only=True)
class Account:
    """One login at one server."""

    host: str
    port: int
    tls: Literal["starttls", "implicit", "off", "if offered"]
    context: Callable[[], ssl.SSLContext]
    timeouts: Timeouts
    username: str | None = field(repr=False)  # Some providers take the API key as the user name too.
    password: str | None = field(repr=False)
    token: Callable[[], str] | None = field(repr=False)
    mechanisms: list[str]
    """Those to try, in order. One that works moves to the front, since servers count failed logins."""

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'smtps' if self.tls == 'implicit' else 'smtp'}://{host}:{self.port}"
