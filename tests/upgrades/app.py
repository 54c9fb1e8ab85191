"""An application with its workers, which a release runs through its public API.

`app.py fill QUEUE SMTP_URL` stores all that the release can, prints the ids, and waits to be killed in its relay calls.
`app.py send QUEUE` only sends. Each queue's name starts with QUEUE, and the rest comes from the environment.
"""

import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import sqlalchemy
from mails import address, mail, news

import cloudmail
from cloudmail import EmailClient, EmailDispatcher, MailMessage

HAS_FEATURES = hasattr(cloudmail, "EmailAdmin")
SOON = timedelta(seconds=2)
ids = {}


class Queue:
    def __init__(self, name, **options):
        self.name = f"{sys.argv[2]}-{name}"
        self.client = EmailClient(queue=self.name, **options)
        self.admin = cloudmail.EmailAdmin(queue=self.name) if HAS_FEATURES else None

    def send(self, message, **options):
        ids[message.to[0].email.partition("@")[0]] = self.client.send(message, **options)

    def worker(self, relay=None, **options):
        options = {"threads": 1, "visibility_timeout": 4, "retry_delay": 3} | options
        return EmailDispatcher(relay=relay or sys.argv[3], queue=self.name, **options)


def ordinary_mail():
    queue = Queue("main")
    queue.send(mail("sent"), idempotency_key="once")
    queue.send(mail("failed"))
    queue.send(mail("failed-large", is_large=True))
    queue.send(mail("half-accepted", "deferred-half", "failed-half"))
    queue.send(mail("deferred-large", is_large=True))
    queue.send(mail("unanswered"))
    queue.worker().drain()

    queue.send(mail("waiting", tags={"order": "42"}))
    queue.send(mail("large", is_large=True), priority="low")
    queue.send(mail("soon"), send_at=SOON)
    queue.send(mail("next-week"), send_at=timedelta(days=8))
    queue.send(mail("expired"), expires_at=timedelta(seconds=0.5))
    queue.send(mail("cancelled"), idempotency_key="cancelled")
    assert queue.client.cancel(ids["cancelled"])
    reset = {"template": "password_reset", "context": {"url": "https://example.com/reset"}}
    queue.send(MailMessage(sender=address("shop"), to=address("late"), **reset), render="dispatch", priority="high")
    queue.send(MailMessage.from_mime(b"From: shop@example.com\r\nTo: mime@example.com\r\nSubject: Hello\r\n\r\nHi\r\n"))


def lost_answers_of_resend():
    queue = Queue("resend")
    queue.send(mail("unanswered-single"))
    if HAS_FEATURES:
        queue.client.send_campaign("unanswered", news("unanswered-batch", 3))
    queue.worker("resend://", retry_delay=5).drain()
    if HAS_FEATURES:
        queue.client.send_campaign("in-call", news("in-call-batch", 3), priority="high")
        return queue.worker("resend://")
    return None


def leases():
    queue = Queue("killed")
    queue.send(mail("in-call"), priority="high")
    queue.send(mail("held"))
    queue.send(mail("held-large", is_large=True))
    queue.send(mail("stopped"))  # For this version to cancel by a filter.
    return queue.worker()


def campaign_leases(name):
    """A worker of one thread holds two mails: one in a relay call, and one behind it."""
    queue = Queue(name)
    queue.client.send_campaign(name, news(f"in-call-{name}", 2))
    return queue.worker()


def wait_for_both_leases(name):
    """The second mail comes with a later poll, which the kill must not forestall."""
    admin = Queue(name).admin
    while [record.state for record in admin.records(campaign=name)] != ["processing"] * 2:
        time.sleep(0.05)


def features():
    queue = Queue("features", link_over="50KB")
    for name in ("kept", "bounced", "erased"):
        queue.send(mail(name))
    queue.send(mail("linked", is_large=True))
    queue.worker(keep_bodies="1h").drain()
    assert queue.admin.report(ids["kept"], address("kept"), "delivered")
    assert queue.admin.report(ids["bounced"], address("bounced"), "bounced", detail="550 5.1.1 User unknown")
    queue.admin.erase(address("erased"))

    queue.send(mail("linked-waiting", is_large=True))
    queue.send(mail("suppressed"))
    queue.admin.suppress(address("suppressed"))
    queue.send(mail("before-rule", tags={"kind": "wrong"}))
    queue.admin.cancel_matching(tags={"kind": "wrong"})
    queue.send(mail("after-rule", tags={"kind": "wrong"}))
    queue.send(mail("paused-priority"), priority="high")
    queue.admin.pause(priority="high")


def campaigns():
    queue = Queue("lists")
    run = queue.client.send_campaign
    for name in ("running", "rerun"):
        run(name, news(name, 2, is_large=True))
    queue.worker().drain()

    run("running", news("running", 6, is_large=True))
    queue.admin.suppress(address("running5"), "unsubscribed")
    run("paused", news("paused", 2))
    queue.admin.pause(campaign="paused")
    run("cancelled", news("cancelled", 2))
    queue.admin.cancel_matching(campaign="cancelled")
    run("rerun", news("rerun", 5, is_large=True))
    queue.admin.cancel_matching(campaign="rerun")
    run("rerun", news("rerun", 5, subject="Corrected", is_large=True))


def fill():
    """Each step has a queue of its own, and may give a worker that is to be killed."""
    steps = [ordinary_mail, lost_answers_of_resend, leases]
    if HAS_FEATURES:
        steps += [features, campaigns, lambda: campaign_leases("lapsed"), lambda: campaign_leases("lapsed-paused")]
    Queue("main").client.setup()
    with ThreadPoolExecutor(len(steps)) as threads:
        workers = list(threads.map(lambda step: step(), steps))
    for worker in filter(None, workers):
        worker.start()
    for name in ("lapsed", "lapsed-paused") if HAS_FEATURES else ():
        wait_for_both_leases(name)
    print(json.dumps(ids), flush=True)
    threading.Event().wait()


def send():
    queue = Queue("main")
    queue.send(mail("from-release"))
    queue.send(mail("from-release-large", is_large=True))
    queue.send(mail("sent"), idempotency_key="once")
    if (store := os.environ["CLOUDMAIL_STORE"]).startswith(("sqlite", "postgresql")):
        with sqlalchemy.create_engine(store.replace("postgresql:", "postgresql+psycopg:")).begin() as connection:
            queue.send(mail("from-release-joined"), transaction=connection)
    else:
        queue.send(mail("from-release-joined"))
    if HAS_FEATURES:
        client = Queue("lists").client
        assert client.send_campaign("from-release", news("from-release", 3, is_large=True)).queued == 3
        assert client.send_campaign("running", news("running", 7, is_large=True)).queued == 1


{"fill": fill, "send": send}[sys.argv[1]]()
