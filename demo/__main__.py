"""Run the console on a temporary store with a day of mail, a campaign and a worker. It takes the console's flags."""

import logging
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

from cloudmail import EmailAdmin, EmailClient, EmailDispatcher
from cloudmail.cli.main import app
from cloudmail.cli.program import run_app
from cloudmail.providers.limits import parse_limits
from cloudmail.providers.wrappers import LimitedRelay
from demo import history, shop
from demo.provider import DemoRelay


def keep_busy(url, provider, stop):
    with EmailClient(url) as client, EmailAdmin(url) as admin:
        while not stop.wait(4):
            mail, priority = shop.order_mail()
            provider.report(admin)
            client.send(mail, priority=priority)


def main():
    print("Filling a demo store. No mail leaves this machine.", flush=True)
    logging.getLogger("cloudmail").addFilter(lambda line: line.getMessage().startswith("console"))
    with TemporaryDirectory(prefix="cloudmail-demo-") as folder:
        path, provider, stop = Path(folder, "demo.db"), DemoRelay(), threading.Event()
        url = f"sqlite:///{path}"
        history.fill(path, provider, scale=3)
        with EmailClient(url) as client:
            client.send_campaign("winter-sale", shop.newsletter("The winter sale starts today", 2000))
        provider.seconds_a_mail = 2
        busy = threading.Thread(target=keep_busy, args=(url, provider, stop))
        relay = LimitedRelay(provider, parse_limits("demo", None, "5000/d"))
        with EmailDispatcher(url, relay, threads=2, keep_bodies="7d", retry_delay="5m"):
            busy.start()
            try:
                run_app(app, "cloudmail", ["console", "--store", url, "--show-bodies", *sys.argv[1:]])
            finally:
                stop.set()
                busy.join()


main()
