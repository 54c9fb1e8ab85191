"""Celery on Azure Storage queues."""

from functools import partial

import celery
from kombu.transport import azurestoragequeues

from benchmarks.contenders.base import Queue
from benchmarks.contenders.with_smtplib import Mailer


class Celery(Queue):
    def __init__(self, endpoint, key, api_version, queue):
        # Azurite rejects the SDK's default version, and kombu has no setting for it.
        azurestoragequeues.QueueServiceClient = partial(azurestoragequeues.QueueServiceClient, api_version=api_version)
        self._mailer = mailer = Mailer()
        self._app = celery.Celery(broker=f"azurestoragequeues://{key}@{endpoint}")
        self._app.conf.update(
            broker_transport_options={"polling_interval": 0.01},
            task_acks_late=True,
            task_default_queue=queue,
            task_ignore_result=True,
            worker_enable_remote_control=False,
            worker_prefetch_multiplier=0,
        )

        @self._app.task(name="send_mail")
        def send_mail(to, subject, text, html):
            mailer.send(to, subject, text, html)

        self._task = send_mail

    def send(self, fields):
        self._task.delay(*fields)

    def work(self, port, threads):
        self._mailer.port = port
        alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        self._app.worker_main(["worker", "--pool=threads", f"--concurrency={threads}", "--loglevel=WARNING", *alone])
