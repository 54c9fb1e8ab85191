"""Procrastinate on PostgreSQL, with its defaults: LISTEN/NOTIFY wakes the worker, and finished jobs are kept."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from procrastinate import App, PsycopgConnector, SyncPsycopgConnector

from benchmarks.contenders.base import Queue
from benchmarks.contenders.with_smtplib import Mailer

_SPARE_CONNECTIONS = 2  # For fetching jobs and for the heartbeat.


class Procrastinate(Queue):
    def __init__(self, url):
        self._url = url
        self._mailer = mailer = Mailer()
        self._app = App(connector=SyncPsycopgConnector(conninfo=url, min_size=1))

        @self._app.task(name="send_mail")
        def send_mail(to, subject, text, html):
            mailer.send(to, subject, text, html)

        self._task = send_mail

    def set_up(self):
        self._app.open()
        self._app.schema_manager.apply_schema()

    def send(self, fields):
        self._task.defer(**fields._asdict())

    def work(self, port, threads):
        self._mailer.port = port
        asyncio.run(self._work(threads))

    async def _work(self, threads):
        # A synchronous task runs in the loop's executor, whose default size would cap the concurrency.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(threads))
        connector = PsycopgConnector(conninfo=self._url, min_size=1, max_size=threads + _SPARE_CONNECTIONS)
        with self._app.replace_connector(connector) as app:
            async with app.open_async():
                await app.run_worker_async(concurrency=threads)
