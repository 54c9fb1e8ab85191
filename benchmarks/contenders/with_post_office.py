"""django-post-office on SQLite."""

import django
from django.conf import settings
from django.core.mail.utils import DNS_NAME
from django.core.management import call_command

from benchmarks.contenders import sample
from benchmarks.contenders.base import Queue


class PostOffice(Queue):
    def __init__(self, file, batch_size):
        self._lock_file = file
        options = {"init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL"}
        settings.configure(
            DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": file, "OPTIONS": options}},
            EMAIL_HOST="127.0.0.1",
            INSTALLED_APPS=["post_office"],
            POST_OFFICE={"BATCH_SIZE": batch_size, "LOG_LEVEL": 1},  # Level 1 writes log rows for failures only.
            TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}],
        )
        DNS_NAME._fqdn = "localhost"  # Django would ask DNS.
        django.setup()
        from post_office import mail  # Its models need the settings.

        self._mail = mail

    def set_up(self):
        call_command("migrate", verbosity=0)

    def send(self, fields):
        self._mail.send(
            [fields.to], sample.SENDER, subject=fields.subject, message=fields.text, html_message=fields.html
        )

    def work(self, port, threads):
        settings.EMAIL_PORT = port
        settings.POST_OFFICE["THREADS_PER_PROCESS"] = threads
        call_command("send_queued_mail", lockfile=self._lock_file)
