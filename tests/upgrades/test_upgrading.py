"""A release writes a store and is killed. This version opens the store, migrates it and finishes the work.

Filling a store is slow, so one test follows each from start to end. `app.py` says what it holds.
"""

import json
import re
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from werkzeug.test import Client

from cloudmail import EmailAdmin, EmailClient, EmailDispatcher
from cloudmail.web import public_app
from tests.cli.programs import cloudmail, dispatch, run
from tests.support.script import DROP, Gate
from tests.support.waiting import wait_until
from tests.upgrades.mails import NOISE, QUEUES, address, mail, news, people

APP = Path(__file__).with_name("app.py")
PUBLIC_URL = "https://mail.example.com"


class Upgrade:
    """The store and the providers, as this version sees them."""

    def __init__(self, prefix, smtp, resend, stack, *, has_features):
        self.prefix, self.smtp, self.resend, self.has_features = prefix, smtp, resend, has_features
        names = QUEUES if has_features else QUEUES[:3]
        self.admins = {name: stack.enter_context(EmailAdmin(queue=f"{prefix}-{name}")) for name in names}
        self.clients = {name: stack.enter_context(EmailClient(queue=f"{prefix}-{name}")) for name in names}
        self.ids = {}
        self.expected = Counter()
        self._stack = stack

    def start_worker(self, name):
        relay = "resend://" if name == "resend" else self.smtp.url
        self._stack.enter_context(EmailDispatcher(relay=relay, queue=f"{self.prefix}-{name}", threads=2, retry_delay=1))

    def arrived(self):
        """Count the copies of each subject that each person has."""
        mails = [(each.recipients, each.message["Subject"]) for each in list(self.smtp.mails)]
        mails += [(each["to"], each["subject"]) for each in self.resend.mails]
        return Counter((to.partition("@")[0], subject) for recipients, subject in mails for to in recipients)

    def expect(self, *names, subject="Hello"):
        """Wait until each has one more copy. Nobody else may have had any."""
        self.expected.update((name, subject) for name in names)
        eventually(self.arrived, self.expected)

    def expect_states(self, queue, **states):
        wanted = {name: state for state, names in states.items() for name in names.split()}
        eventually(lambda: {name: getattr(self.record(queue, name), "state", None) for name in wanted}, wanted)

    def expect_counts(self, queue, campaign, **counts):
        def found():
            return {state: count for state, count in self.admins[queue].campaign(campaign).counts.items() if count}

        eventually(found, counts)

    def record(self, queue, name):
        return self.admins[queue].status(self.ids[name])

    def copies(self, name):
        return [each.message for each in self.smtp.mails if address(name) in each.recipients]


def eventually(found, wanted):
    with suppress(AssertionError):
        wait_until(lambda: found() == wanted, 45, interval=0.2)
    assert found() == wanted


@pytest.fixture
def upgrade(request, released, store_url, store_kind, queue, smtp, resend_server, monkeypatch):
    settings = {"STORE": store_url, "PUBLIC_URL": PUBLIC_URL, "SECRET": "0123456789abcdef" * 2}
    for name, value in settings.items():
        monkeypatch.setenv(f"CLOUDMAIL_{name}", value)
    with ExitStack() as stack:
        if store_kind == "azure":
            for name in QUEUES:
                stack.callback(request.getfixturevalue("azurite").forget, f"{queue}-{name}")
        yield Upgrade(queue, smtp, resend_server, stack, has_features=released.parents[1].name != "89b2399")


@pytest.mark.parametrize(
    ("released", "store_kind", "migrated_by"),
    [
        ("89b2399", "sqlite", "setup"),
        ("89b2399", "postgres", "worker"),
        ("89b2399", "azure", "setup"),
        ("f0bb1c8", "sqlite", "worker"),
        ("f0bb1c8", "postgres", "setup"),
        ("f0bb1c8", "azure", "worker"),
    ],
    indirect=["released"],
)
def test_this_version_finishes_what_a_release_left(upgrade, released, store_kind, migrated_by):
    fill_and_kill(upgrade, released)
    if migrated_by == "setup":
        cloudmail("setup", "--queue", f"{upgrade.prefix}-main")
    else:
        dispatch("--drain", "--queue", f"{upgrade.prefix}-main", "--relay", upgrade.smtp.url)

    finish_the_work(upgrade)
    check_ordinary_records(upgrade)
    if upgrade.has_features:
        check_features(upgrade)
        check_links(upgrade)
        check_campaigns(upgrade, store_kind)
        correct_campaigns_with_lapsed_leases(upgrade)
    check_released_sender(upgrade, released)
    upgrade.expect()


def fill_and_kill(upgrade, released):
    smtp, resend = upgrade.smtp, upgrade.resend

    def to(start):
        return lambda step: (step.mail.recipients[0] if step.stage == "dot" else step.argument).startswith(start)

    def naming(start):
        return lambda request: f'"{start}'.encode() in request.body

    command = [released / "python", APP, "fill", upgrade.prefix, smtp.url]
    with Gate(then=DROP) as calls, subprocess.Popen(command, stdout=subprocess.PIPE) as app:
        try:
            smtp.on("rcpt", "550 5.2.1 Mailbox disabled", when=to("failed"))
            smtp.on("rcpt", "452 4.2.2 Mailbox full", when=to("deferred"))
            smtp.on("dot", DROP, when=to("unanswered"))
            smtp.on("dot", calls, when=to("in-call"))
            resend.after_delivery(DROP, when=naming("unanswered"))
            resend.after_delivery(calls, when=naming("in-call"))
            upgrade.ids = json.loads(app.stdout.readline())
            calls.wait_for_arrival(4 if upgrade.has_features else 1)
        finally:
            app.kill()
    smtp.script.clear()
    resend.behave()

    names = ["sent", "half-accepted", "unanswered", "unanswered-single"]
    for call in calls.arrivals:  # A step at the SMTP server, or a batch at Resend.
        recipients = call.mail.recipients if hasattr(call, "mail") else [each["to"][0] for each in call.json]
        names += [to.partition("@")[0] for to in recipients]
    if upgrade.has_features:
        names += ["kept", "bounced", "erased", "linked", *people("running", 2), *people("rerun", 2)]
        names += people("unanswered-batch", 3)
    upgrade.expect(*names)


def finish_the_work(upgrade):
    upgrade.admins["killed"].cancel_matching(to=address("stopped"))
    for name in upgrade.admins:
        if not name.startswith("lapsed"):
            upgrade.start_worker(name)
    names = ["deferred-half", "deferred-large", "waiting", "large", "soon", "mime", "held", "held-large"]
    names += ["unanswered", "in-call"]  # SMTP cannot tell that these two have arrived. Resend drops its repeats.
    upgrade.expected.update([("late", "Reset your password")])
    if upgrade.has_features:
        names += ["linked-waiting", "after-rule", "running2", "running3", "running4"]
        names += [name for name in people("in-call-batch", 3) if not upgrade.expected[name, "Hello"]]
        upgrade.expected.update((name, "Corrected") for name in ("rerun2", "rerun3", "rerun4"))
    upgrade.expect(*names)


def check_ordinary_records(upgrade):
    admin = upgrade.admins["main"]
    sent = "sent half-accepted deferred-large unanswered waiting large soon late mime"
    upgrade.expect_states("main", sent=sent, failed="failed failed-large", expired="expired", cancelled="cancelled")
    upgrade.expect_states("killed", sent="in-call held held-large", cancelled="stopped")
    upgrade.expect_states("resend", sent="unanswered-single")
    assert getattr(upgrade.record("main", "next-week"), "state", "pending") == "pending"
    assert list(upgrade.record("main", "half-accepted").recipients.values()) == ["sent", "sent", "refused"]
    assert "Mailbox disabled" in upgrade.record("main", "failed").last_error
    for name in ("unanswered", "in-call"):
        assert len({copy["Message-ID"] for copy in upgrade.copies(name)}) == 1
    for name in [*sent.split(), "failed", "expired"]:
        assert [record.id for record in admin.records(to=address(name))] == [upgrade.ids[name]]
    assert [record.id for record in admin.records(tags={"order": "42"})] == [upgrade.ids["waiting"]]

    client = upgrade.clients["main"]
    assert client.send(mail("sent"), idempotency_key="once") == upgrade.ids["sent"]
    assert client.send(mail("cancelled"), idempotency_key="cancelled") == upgrade.ids["cancelled"]
    assert client.cancel(upgrade.ids["next-week"])
    assert [admin.retry(upgrade.ids[name]) for name in ("failed", "failed-large")] == [True, True]
    upgrade.expect("failed", "failed-large")
    for name in ("large", "failed-large", "deferred-large", "held-large"):
        assert files_of(upgrade, name) == [NOISE]

    admin.erase(address("waiting"))
    assert address("waiting") not in upgrade.record("main", "waiting").recipients


def check_features(upgrade):
    admin = upgrade.admins["features"]
    upgrade.expect_states("features", sent="kept linked-waiting after-rule", cancelled="suppressed before-rule")
    assert upgrade.record("features", "kept").delivery == {address("kept"): "delivered"}
    assert upgrade.record("features", "bounced").delivery == {address("bounced"): "bounced"}
    assert [record.id for record in admin.records(to=address("kept"))] == [upgrade.ids["kept"]]
    assert list(admin.records(to=address("erased"))) == []
    assert address("erased") not in upgrade.record("features", "erased").recipients
    reasons = {"suppressed": "manual", "bounced": "bounced", "running5": "unsubscribed"}
    assert {each.address: each.reasons for each in admin.suppressions()} == {
        address(name): {reason} for name, reason in reasons.items()
    }
    assert list(admin.stats().pauses) == ["high"]

    assert b"To: kept@example.com" in admin.content(upgrade.ids["kept"])
    admin.resend(upgrade.ids["kept"])
    admin.resume(priority="high")
    upgrade.expect("kept", "paused-priority")


def check_links(upgrade):
    web = Client(public_app())
    for name in ("linked", "linked-waiting"):
        text = upgrade.copies(name)[0].get_body(("plain",)).get_content()
        assert web.get(re.search(rf"{PUBLIC_URL}(\S+)", text)[1]).data == NOISE
    for name in ("running0", "running2"):  # One was sent by the release, and one only queued.
        path = re.search(rf"{PUBLIC_URL}([^>]+)", upgrade.copies(name)[0]["List-Unsubscribe"])[1]
        assert web.post(path, data={"List-Unsubscribe": "One-Click"}).status_code == 200
        assert upgrade.admins["lists"].suppression(address(name)).reasons == {"unsubscribed"}


def check_campaigns(upgrade, store_kind):
    admin, client = upgrade.admins["lists"], upgrade.clients["lists"]
    upgrade.expect_counts("resend", "unanswered", sent=3)
    upgrade.expect_counts("resend", "in-call", sent=3)
    upgrade.expect_counts("lists", "running", sent=5, cancelled=1, unsubscribed=2)
    upgrade.expect_counts("lists", "rerun", sent=5)
    upgrade.expect_counts("lists", "paused", pending=2)
    upgrade.expect_counts("lists", "cancelled", cancelled=2)
    states = {"running": "finished", "rerun": "finished", "paused": "paused", "cancelled": "cancelled"}
    assert {each.name: each.state for each in admin.campaigns()} == states
    assert [record.state for record in admin.records(to=address("rerun4"))] == ["sent", "cancelled"]
    assert [files_of(upgrade, name) for name in ("running4", "rerun4")] == [[NOISE], [NOISE]]

    assert client.send_campaign("rerun", news("rerun", 6, subject="Corrected")).queued == 1
    assert client.send_campaign("cancelled", news("cancelled", 2, subject="Corrected")).queued == 2
    upgrade.expect("rerun5", *people("cancelled", 2), subject="Corrected")
    if store_kind != "azure":  # There it takes minutes.
        admin.resume(campaign="paused")
        upgrade.expect(*people("paused", 2))


def correct_campaigns_with_lapsed_leases(upgrade):
    """A release did not mark which of its leases had reached a relay call, so each of them may have."""

    def correct(name):
        admin, everyone = upgrade.admins[name], people(f"in-call-{name}", 2)
        if name == "lapsed-paused":  # A worker of this version takes the mail over, and puts it back.
            admin.pause(campaign=name)
            upgrade.start_worker(name)
            upgrade.expect_counts(name, name, pending=2)
            admin.cancel_matching(campaign=name)
        else:
            admin.cancel_matching(campaign=name)
            upgrade.start_worker(name)
        result = upgrade.clients[name].send_campaign(name, news(f"in-call-{name}", 3, subject="Corrected"))
        assert (sorted(result.in_doubt), result.queued) == (list(map(address, everyone)), 1)

    with ThreadPoolExecutor() as threads:
        list(threads.map(correct, ["lapsed", "lapsed-paused"]))
    upgrade.expect("in-call-lapsed2", "in-call-lapsed-paused2", subject="Corrected")


def check_released_sender(upgrade, released):
    run("python", APP, "send", upgrade.prefix, bin=released)
    names = ["from-release", "from-release-large", "from-release-joined"]
    upgrade.expect(*names, *([*people("from-release", 3), "running6"] if upgrade.has_features else []))
    assert files_of(upgrade, "from-release-large") == [NOISE]
    eventually(lambda: [each.state for each in upgrade.admins["main"].records(to=address("from-release"))], ["sent"])


def files_of(upgrade, name):
    return [file.get_content() for file in upgrade.copies(name)[0].iter_attachments()]
