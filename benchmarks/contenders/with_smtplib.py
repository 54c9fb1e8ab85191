"""The standard library alone: the task that Celery, huey and Procrastinate run, and the contender that has no queue."""

import os
import smtplib
import threading
import time
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

from benchmarks.contenders import sample


class Mailer:
    """Keeps one connection for each thread."""

    def __init__(self):
        self.port = None
        self._local = threading.local()

    def send(self, to, subject, text, html, attachment=None):
        message = EmailMessage()
        message["From"] = sample.SENDER
        message["To"] = to
        message["Subject"] = subject
        message["Date"] = formatdate()
        message["Message-ID"] = make_msgid(domain="example.com")
        message.set_content(text)
        message.add_alternative(html, subtype="html")
        if attachment:
            message.add_attachment(attachment, maintype="application", subtype="zip", filename="photos.zip")
        if not hasattr(self._local, "smtp"):
            self._local.smtp = smtplib.SMTP("127.0.0.1", self.port, local_hostname="localhost")
        self._local.smtp.send_message(message, "shop@example.com", [to])


class NoQueue:
    def __init__(self):
        self._mailer = Mailer()

    def set_up(self):
        """There is nothing to create."""

    def load_attachment(self, size):
        self._attachment = os.urandom(size)

    def deliver(self, number, port):
        self._mailer.port = port
        began_at = time.monotonic()
        self._mailer.send(*sample.fields(number), self._attachment)
        return began_at
