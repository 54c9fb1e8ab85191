"""One line to an SMTP server: greeting, TLS and login, then commands and replies."""

import re
import smtplib
import socket
import ssl
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from cloudmail.errors import RelayUnavailableError
from cloudmail.relays.smtp.replies import Reply
from cloudmail.scrub import scrub

_CONNECT_TIMEOUT = 15
_QUIT_TIMEOUT = 1
_WRITE_BYTES = 64 * 1024
_REPLY_CHARACTERS = 300  # Some servers quote the mail that they refuse.


@dataclass(frozen=True, kw_only=True)
class Account:
    """Where to connect, how safely, and as whom."""

    host: str
    port: int
    tls: Literal["starttls", "implicit", "off", "if offered"]
    context: Callable[[], ssl.SSLContext]
    timeout: float
    username: str | None
    password: str | None = field(repr=False)
    token: Callable[[], str] | None = field(repr=False)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'smtps' if self.tls == 'implicit' else 'smtp'}://{host}:{self.port}"


class Connection:
    """Making one connects and logs in, or raises `RelayUnavailableError`. After that, a broken line is an `OSError`."""

    def __init__(self, account: Account) -> None:
        self.account = account
        self.transactions = 0
        self.is_open = False
        self._secrets = [account.password]
        try:
            self._smtp = _dial(account)
            self.is_open = True
            self._introduce()
        except OSError as error:
            self.abort()
            raise RelayUnavailableError(f"{account} {self._diagnosis(error)}") from None
        except BaseException:
            self.close()
            raise

    @property
    def tls_version(self) -> str | None:
        return self._socket.version() if isinstance(self._socket, ssl.SSLSocket) else None

    @property
    def size_limit(self) -> int | None:
        size = self._smtp.esmtp_features.get("size", "")
        return (int(size) or None) if size.isdecimal() else None

    def offers(self, extension: str) -> bool:
        return self._smtp.has_extn(extension)

    def ask(self, command: str) -> Reply:
        self.send([command])
        return self.reply()

    def send(self, commands: Iterable[str]) -> None:
        self._socket.sendall("".join(f"{command}\r\n" for command in commands).encode())

    def send_data(self, pieces: Iterable[bytes]) -> None:
        """The message and its final dot."""
        for block in _blocks(pieces):
            self._socket.sendall(block)

    def reply(self) -> Reply:
        code, text = self._smtp.getreply()
        if not 200 <= code < 600:
            raise ConnectionError("its answer is not SMTP")
        return Reply(code, self._clean(text))

    def why_lost(self, error: OSError) -> str:
        if _is_timeout(error):
            return f"did not answer within {self.account.timeout:g} s"
        return f"dropped the connection ({self._clean(str(error))})"

    def close(self) -> None:
        """Say goodbye. The answer changes nothing: what was accepted stays accepted."""
        if self.is_open:
            with suppress(OSError):
                self._socket.settimeout(_QUIT_TIMEOUT)
                self.ask("QUIT")
            self.abort()

    def abort(self) -> None:
        if self.is_open:
            self.is_open = False
            self._smtp.close()

    @property
    def _socket(self) -> socket.socket:
        if self._smtp.sock is None:
            raise ConnectionError("the connection is closed")
        return self._smtp.sock

    def _introduce(self) -> None:
        account = self.account
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.settimeout(account.timeout)
        self._hello()
        if account.tls in ("starttls", "if offered") and self.offers("starttls"):
            self._smtp.starttls(context=account.context())
            self._hello()
        elif account.tls == "starttls":
            raise RelayUnavailableError(f"{account} offers no STARTTLS: use its TLS port, or ?tls=off for plain text")
        if account.username is not None:
            self._log_in(account.username)

    def _hello(self) -> None:
        name = _own_name(self._socket)
        code, text = self._smtp.ehlo(name)
        if code >= 500:
            code, text = self._smtp.helo(name)
        if code != 250:
            raise smtplib.SMTPHeloError(code, text)

    def _log_in(self, username: str) -> None:
        """smtplib's own login takes only ASCII, and quotes the password in its complaint."""
        account = self.account
        offered = self._smtp.esmtp_features.get("auth", "").upper().split()
        if account.token and "XOAUTH2" in offered:
            token = self._fetch_token(account.token)
            reply = self.ask("AUTH XOAUTH2 " + self._encoded(f"user={username}\1auth=Bearer {token}\1\1"))
            if reply.code == 334:  # The details of a failure, which want an empty line before the verdict comes.
                reply = self.ask("")
        elif account.password and "PLAIN" in offered:
            reply = self.ask("AUTH PLAIN " + self._encoded(f"\0{username}\0{account.password}"))
        elif account.password and "LOGIN" in offered:
            reply = self.ask("AUTH LOGIN")
            for answer in (username, account.password):
                if reply.code == 334:
                    reply = self.ask(b64encode(answer.encode()).decode())
        else:
            raise RelayUnavailableError(
                f"{account} offers no login by {'XOAUTH2' if account.token else 'PLAIN or LOGIN'} "
                f"(it offers {self._clean(' '.join(offered)) or 'none'}): check the port, or leave out the credentials"
            )
        if not reply.is_success:
            secret = "token" if account.token else "password"
            raise RelayUnavailableError(f"{account} refused the login; check the username and {secret}: {reply}")

    def _fetch_token(self, callback: Callable[[], str]) -> str:
        try:
            token = callback()
        except Exception as error:
            # Its text is left out, since it may quote a client secret that we do not know and cannot scrub.
            raise RelayUnavailableError(f"the token callback of {self.account} raised {type(error).__name__}") from None
        if not isinstance(token, str) or not token:
            raise RelayUnavailableError(f"the token callback of {self.account} must return the access token as a str")
        self._secrets.append(token)
        return token

    def _encoded(self, credentials: str) -> str:
        self._secrets.append(credentials)
        return b64encode(credentials.encode()).decode()

    def _clean(self, text: bytes | str) -> str:
        line = scrub(text if isinstance(text, str) else text.decode(errors="replace"), self._secrets)
        return line if len(line) <= _REPLY_CHARACTERS else line[:_REPLY_CHARACTERS] + "…"

    def _diagnosis(self, error: OSError) -> str:
        ports = "smtps:// is for port 465, and smtp:// for 587"
        if isinstance(error, ssl.SSLCertVerificationError):
            return (
                f"has a certificate that is not trusted ({error.verify_message}): "
                "check the host name, or name the authority's file with ?cafile="
            )
        if isinstance(error, ssl.SSLError):
            return f"failed the TLS handshake ({error.reason}): {ports}"
        if isinstance(error, smtplib.SMTPResponseException):
            return f"turned the connection away: {Reply(error.smtp_code, self._clean(error.smtp_error))}"
        if _is_timeout(error):
            blocked = "Azure and other hosts block port 25, so use 587" if self.account.port == 25 else ports
            return f"did not answer in time: check the host, port and firewall; {blocked}"
        if isinstance(error, smtplib.SMTPServerDisconnected):
            return f"dropped the connection before any mail was offered: check the port; {ports}"
        return f"cannot be reached ({self._clean(error.strerror or str(error))}): check the host and port"


def _dial(account: Account) -> smtplib.SMTP:
    # Given no name of ours, smtplib asks DNS for one, which can take seconds. The real one is sent with EHLO.
    timeout = min(account.timeout, _CONNECT_TIMEOUT)
    if account.tls == "implicit":
        return smtplib.SMTP_SSL(account.host, account.port, "localhost", timeout=timeout, context=account.context())
    return smtplib.SMTP(account.host, account.port, "localhost", timeout=timeout)


def _own_name(sock: socket.socket) -> str:
    """A full domain name or else an address in brackets, as RFC 5321 asks."""
    name = socket.gethostname()
    if re.fullmatch(r"[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+", name):
        return name
    address = sock.getsockname()[0]
    return f"[IPv6:{address}]" if ":" in address else f"[{address}]"


def _is_timeout(error: OSError) -> bool:
    """smtplib reports a time-out as a disconnection."""
    return isinstance(error, TimeoutError) or isinstance(error.__context__, TimeoutError)


def _blocks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Double each dot that starts a line, and gather small pieces so that a small mail is one write."""
    gathered: list[bytes] = []
    size = 0
    for piece in pieces:
        if b"." in piece:  # Far quicker than the replacement, and base64 has none.
            piece = (b"." if piece.startswith(b".") else b"") + piece.replace(b"\n.", b"\n..")
        gathered.append(piece)
        size += len(piece)
        if size >= _WRITE_BYTES:
            yield b"".join(gathered)
            gathered, size = [], 0
    yield b"".join([*gathered, b".\r\n"])
