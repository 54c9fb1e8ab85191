"""The providers at which a trial's mail arrives."""

import base64
import email
import random
import time
from dataclasses import dataclass

from tests.support.resend import ResendServer
from tests.support.smtp import SmtpServer


@dataclass(frozen=True)
class Copy:
    subject: str
    message_id: str | None
    attachment: bytes | None


def pause_between(least, most, seed):
    """An action that keeps relay calls open for a while, so that a fault finds some of them under way."""
    dice = random.Random(seed)
    return lambda _: time.sleep(dice.uniform(least, most))


class SmtpInbox(SmtpServer):
    secret = "smtp-secret-41c9d2"

    def __init__(self, **options):
        super().__init__(users={"shop": self.secret}, **options)
        self.environment = {"CLOUDMAIL_SMTP_USERNAME": "shop", "CLOUDMAIL_SMTP_PASSWORD": self.secret}
        self.relay = self.url

    def answer_late(self, action):
        """The server keeps the mail whether or not its client is still there for the answer."""
        self.on("dot", action)

    def copies(self):
        for mail in list(self.mails):
            message = email.message_from_bytes(mail.raw)
            files = (part.get_payload(decode=True) for part in message.walk() if part.get_filename())
            yield Copy(message["Subject"], message["Message-ID"], next(files, None))


class ResendInbox(ResendServer):
    secret = ResendServer.api_key
    relay = "resend://"

    def answer_late(self, action):
        self.after_delivery(action)

    def copies(self):
        for mail in self.mails:
            files = (base64.b64decode(file["content"]) for file in mail.get("attachments", ()))
            yield Copy(mail["subject"], None, next(files, None))
