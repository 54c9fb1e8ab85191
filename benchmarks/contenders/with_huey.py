"""huey on SQLite."""

from huey import SqliteHuey

from benchmarks.contenders.base import Queue
from benchmarks.contenders.with_smtplib import Mailer


class Huey(Queue):
    def __init__(self, file):
        self._mailer = mailer = Mailer()
        self._huey = SqliteHuey(filename=file, results=False, journal_mode="wal", fsync=True)  # synchronous=FULL

        @self._huey.task()
        def send_mail(to, subject, text, html):
            mailer.send(to, subject, text, html)

        self._task = send_mail

    def send(self, fields):
        self._task(*fields)

    def work(self, port, threads):
        self._mailer.port = port
        self._huey.create_consumer(workers=threads, worker_type="thread", periodic=False, initial_delay=0.01).run()
