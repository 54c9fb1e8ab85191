"""An SMTP server that records what it is given and misbehaves on request.

with SmtpServer(tls="starttls", users={"ann": "secret"}) as smtp:
    smtp.on("rcpt", "450 4.2.0 Greylisted", when=lambda step: step.argument == "bob@example.com", times=1)
    ...
    [mail] = smtp.wait_for(1)
"""

import base64
import email
import email.policy
import re
import time
from dataclasses import dataclass, field
from functools import cached_property

from tests.support import certificates
from tests.support.loopback import Server
from tests.support.script import DROP, Script
from tests.support.waiting import wait_until

# "data" is the command, "body" the arrival of the first bytes, and "dot" the moment after the final dot.
STAGES = ("connect", "ehlo", "starttls", "auth", "mail", "rcpt", "data", "body", "dot", "rset", "noop", "quit")
_PATH = re.compile(r"(?:FROM|TO):\s*<(.*)>((?: \S+)*)$", re.IGNORECASE)
_END_OF_DATA = b"\r\n.\r\n"


@dataclass
class ReceivedMail:
    sender: str
    connection: int
    tls: bool
    login: str | None
    options: list[str]  # Given with MAIL, such as "SMTPUTF8".
    recipients: list[str] = field(default_factory=list)
    raw: bytes = field(default=b"", repr=False)
    time: float = 0.0  # Of the final dot, by time.time().

    @cached_property
    def message(self):
        return email.message_from_bytes(self.raw, policy=email.policy.default)


@dataclass
class Step:
    stage: str
    argument: str  # The address at "mail" and "rcpt", the user at "auth", the client's name at "ehlo".
    connection: int
    mail: ReceivedMail | None  # The transaction so far.


@dataclass
class Login:
    mechanism: str
    user: str
    secret: str
    tls: bool


class SmtpServer(Server):
    """
    `tls` is None, "starttls" or "implicit", and `certificate` "valid", "untrusted", "expired" or "wrong-host".
    `users` maps names to passwords or tokens; with it, a login is required. Each may be changed while the server runs.
    """

    def __init__(
        self,
        *,
        tls=None,
        certificate="valid",
        users=None,
        mechanisms=("PLAIN", "LOGIN", "XOAUTH2"),
        smtputf8=True,
        eightbitmime=True,
        max_size=None,
        port=None,
    ):
        super().__init__(port)
        self.tls = tls
        self.certificate = certificate
        self.users = users
        self.mechanisms = mechanisms
        self.smtputf8 = smtputf8
        self.eightbitmime = eightbitmime
        self.max_size = max_size
        self.wants_data_for_nobody = False
        self.mails = []
        self.logins = []  # Refused ones too.
        self.commands = []  # Every command line, as (connection, text).
        self.script = Script()

    @property
    def ca_file(self):
        return certificates.ca_file()

    @property
    def url(self):
        """A value for `--relay`, without credentials."""
        scheme = "smtps" if self.tls == "implicit" else "smtp"
        return f"{scheme}://{self.host}:{self.port}" + (f"?cafile={self.ca_file}" if self.tls else "")

    def on(self, stage, action, *, when=None, times=None):
        """Play `action` at `stage`: a reply such as "451 4.3.0 Later", or any action of `tests.support.script`.

        A 421 also ends the connection. `DROP` at "dot" keeps the mail, as a server whose answer got lost does.
        """
        if stage not in STAGES:
            raise ValueError(f"{stage!r} is none of {STAGES}")
        return self.script.add(action, lambda step: step.stage == stage and (when is None or when(step)), times)

    def wait_for(self, count=1, timeout=20):
        """All mails received, once there are at least `count`."""
        wait_until(lambda: len(self.mails) >= count, timeout, what=f"{count} mails at the SMTP server")
        return list(self.mails)

    def serve(self, sock, number):
        _Conversation(self, sock, number).run()


class _Conversation:
    def __init__(self, server, sock, number):
        self.server = server
        self.sock = sock
        self.reader = sock.makefile("rb", buffering=1 << 16)
        self.number = number
        self.tls = False
        self.login = None
        self.mail = None

    def run(self):
        try:
            if self.server.tls == "implicit":
                self.secure()
            self.answer("connect", "220 localhost ESMTP")
            while True:
                line = self.read_line()
                self.server.commands.append((self.number, line))
                verb, _, argument = line.partition(" ")
                getattr(self, f"do_{verb.lower()}", self.unknown)(argument)
        finally:
            self.reader.close()
            self.sock.close()

    def do_ehlo(self, name):
        server = self.server
        offers = {
            "localhost": True,
            "PIPELINING": True,
            f"SIZE {server.max_size}": server.max_size,
            "8BITMIME": server.eightbitmime,
            "SMTPUTF8": server.smtputf8,
            "STARTTLS": server.tls == "starttls" and not self.tls,
            # Offered before TLS too, so that a client that would leak its password is caught doing so.
            f"AUTH {' '.join(server.mechanisms)}": server.users is not None,
        }
        self.mail = None
        lines = [f"250-{offer}" for offer, made in offers.items() if made]
        self.answer("ehlo", "\r\n".join([*lines, "250 ENHANCEDSTATUSCODES"]), name)

    def do_helo(self, name):
        self.answer("ehlo", "250 localhost", name)

    def do_starttls(self, _):
        offered = self.server.tls == "starttls" and not self.tls
        if self.answer("starttls", "220 2.0.0 Go ahead" if offered else "502 5.5.1 Not offered"):
            self.secure()
            self.login = self.mail = None

    def do_auth(self, argument):
        mechanism, _, initial = argument.partition(" ")
        mechanism = mechanism.upper()
        if self.server.users is None or mechanism not in self.server.mechanisms:
            self.send("504 5.5.4 Mechanism not offered")
            return
        user, secret = self.read_credentials(mechanism, initial)
        self.server.logins.append(Login(mechanism, user, secret, self.tls))
        correct = self.server.users.get(user) == secret
        if mechanism == "XOAUTH2" and not correct:
            self.challenge('{"status":"401","schemes":"bearer"}')
        if self.answer("auth", "235 2.7.0 Welcome" if correct else "535 5.7.8 Credentials invalid", user):
            self.login = user

    def do_mail(self, argument):
        if not (path := _PATH.match(argument)):
            self.send("501 5.5.4 Syntax: MAIL FROM:<address>")
            return
        mail = ReceivedMail(path[1], self.number, self.tls, self.login, path[2].upper().split())
        if self.answer("mail", self.objection_to(mail) or "250 2.1.0 OK", mail.sender):
            self.mail = mail

    def do_rcpt(self, argument):
        if not self.mail:
            self.send("503 5.5.1 MAIL first")
        elif not (path := _PATH.match(argument)):
            self.send("501 5.5.4 Syntax: RCPT TO:<address>")
        elif not path[1].isascii() and "SMTPUTF8" not in self.mail.options:
            self.send("553 5.6.7 The address needs SMTPUTF8")
        elif self.answer("rcpt", "250 2.1.5 OK", path[1]):
            self.mail.recipients.append(path[1])

    def do_data(self, _):
        if not (self.mail and (self.mail.recipients or self.server.wants_data_for_nobody)):
            self.send("503 5.5.1 RCPT first")
        elif self.answer("data", "354 Go ahead"):
            self.mail.raw = self.read_data()
            self.mail.time = time.time()
            self.finish(self.mail)
            self.mail = None

    def do_rset(self, _):
        self.mail = None
        self.answer("rset", "250 2.0.0 OK")

    def do_noop(self, _):
        self.answer("noop", "250 2.0.0 OK")

    def do_quit(self, _):
        self.answer("quit", "221 2.0.0 Bye")
        raise ConnectionAbortedError

    def unknown(self, _):
        self.send("500 5.5.2 Unknown command")

    def objection_to(self, mail):
        server = self.server
        if server.users is not None and not self.login:
            return "530 5.7.0 Authentication required"
        if self.mail:
            return "503 5.5.1 Nested MAIL"
        for option, offered in (("SMTPUTF8", server.smtputf8), ("BODY=8BITMIME", server.eightbitmime)):
            if option in mail.options and not offered:
                return f"555 5.5.4 {option} not offered"
        if not mail.sender.isascii() and "SMTPUTF8" not in mail.options:
            return "553 5.6.7 The address needs SMTPUTF8"
        return None

    def finish(self, mail):
        too_big = self.server.max_size and len(mail.raw) > self.server.max_size
        usual = "552 5.3.4 Message too big" if too_big else f"250 2.0.0 OK: queued as Q{len(self.server.mails) + 1}"
        reply = self.scripted("dot") or usual
        if reply is DROP or reply.startswith("2"):
            self.server.mails.append(mail)
        self.send(reply)

    def read_credentials(self, mechanism, initial):
        prompt = "Username:" if mechanism == "LOGIN" else ""
        first = _from_base64(initial) if initial else self.challenge(prompt)
        if mechanism == "LOGIN":
            return first, self.challenge("Password:")
        pattern = "[^\0]*\0(.*)\0(.*)" if mechanism == "PLAIN" else "user=(.*)\1auth=Bearer (.*)\1\1"
        found = re.fullmatch(pattern, first, re.DOTALL)
        return found.groups() if found else ("", first)

    def challenge(self, prompt):
        self.send(f"334 {base64.b64encode(prompt.encode()).decode()}")
        return _from_base64(self.read_line())

    def read_data(self):
        self.reader.peek(1)
        if reply := self.scripted("body"):
            self.send(reply)
            raise ConnectionAbortedError
        data = bytearray(b"\r\n")  # So that the first line starts as every other does.
        while not data.endswith(_END_OF_DATA):
            if not (waiting := self.reader.peek(1)):
                raise ConnectionAbortedError
            # A pipelining client's next command may follow the dot at once, and must stay unread.
            tail = bytes(data[-4:])
            end = (tail + waiting).find(_END_OF_DATA)
            data += self.reader.read(len(waiting) if end < 0 else end + len(_END_OF_DATA) - len(tail))
        return bytes(data[:-3].replace(b"\r\n.", b"\r\n")[2:])

    def read_line(self):
        if not (line := self.reader.readline()):
            raise ConnectionAbortedError
        return line.rstrip(b"\r\n").decode(errors="replace")

    def secure(self):
        self.reader.close()
        self.sock = certificates.server_context(self.server.certificate).wrap_socket(self.sock, server_side=True)
        self.reader = self.sock.makefile("rb", buffering=1 << 16)
        self.tls = True

    def scripted(self, stage, argument=""):
        return self.server.script.play(Step(stage, argument, self.number, self.mail))

    def answer(self, stage, usual, argument=""):
        """Send the scripted reply or else the usual one, and tell whether it was a yes."""
        reply = self.scripted(stage, argument) or usual
        self.send(reply)
        return reply.startswith(("2", "3"))

    def send(self, reply):
        if reply is not DROP:
            self.sock.sendall(reply.encode() + b"\r\n")
        if reply is DROP or reply.startswith("421"):
            raise ConnectionAbortedError


def _from_base64(text):
    return base64.b64decode(text).decode(errors="replace")
