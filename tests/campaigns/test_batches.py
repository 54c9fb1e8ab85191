"""Campaigns through Resend's batch endpoint."""

import time
from collections import Counter
from datetime import timedelta

import pytest

from cloudmail import Attachment, ResendRelay
from cloudmail.dispatch.options import Timings
from cloudmail.features.campaigns import batches
from tests.campaigns.lists import NAME, counts, news, person
from tests.dispatch.rig import ANN, PATIENCE, mail
from tests.support.resend import error
from tests.support.script import DROP
from tests.support.waiting import wait_until

RESEND = "resend://"


def sizes(server):
    return [len(request.json) if request.path.endswith("batch") else "single" for request in server.requests]


def arrived(server):
    return Counter(each["to"][0] for each in server.mails)


def once_each(count):
    return dict.fromkeys(map(person, range(count)), 1)


def leave_unanswered(rig, server, **options):
    """Resend sends five mails, and its answer is lost. They are due again a second later."""
    rig.client.send_campaign(NAME, news(5), **options)
    server.after_delivery(DROP, times=1)
    assert rig.drain(RESEND, retry_delay=2).deferred == 5


def run_to_the_end(rig, admin, relay=RESEND, **options):
    rig.start(relay, retry_delay=0.2, **options)
    wait_until(lambda: not counts(admin).keys() & {"pending", "processing"}, PATIENCE, 0.1)


def test_a_hundred_go_in_a_request_and_other_mail_as_before(any_rig, admin, resend_server):
    any_rig.client.send_campaign(NAME, [*news(250), mail(attachments=[Attachment("a.txt", b"a")])])
    any_rig.send(priority="low")
    any_rig.drain(RESEND)
    batched = [size for size in sizes(resend_server) if size != "single"]
    assert (sum(batched), max(batched), len(batched) <= 4, sizes(resend_server).count("single")) == (250, 100, True, 2)
    assert arrived(resend_server) == once_each(250) | {ANN: 2}
    for record in admin.records(campaign=NAME):
        sent = resend_server.delivered[record.provider_id]
        assert (sent["to"], sent["tags"][0]["value"], record.relay) == (list(record.recipients), record.id, RESEND)
    assert list(any_rig.store.contents.ids()) == []


@pytest.mark.parametrize(("is_strict", "singles"), [(False, 1), (True, 10)])
def test_an_invalid_address_fails_alone(any_rig, admin, resend_server, is_strict, singles):
    resend_server.is_invalid, resend_server.is_strict = lambda each: each["to"] == [person(3)], is_strict
    any_rig.client.send_campaign(NAME, news(10))
    any_rig.drain(RESEND)
    [failed] = admin.records(state="failed")
    assert (list(failed.recipients), "Invalid `to`" in failed.last_error, admin.cancel(failed.id)) == (
        [person(3)],
        True,
        True,
    )
    assert (arrived(resend_server).total(), sizes(resend_server)) == (9, [10, *["single"] * singles])


def test_a_throttle_counts_no_attempt_and_repeats_nothing(rig, sqlite_admin, resend_server):
    resend_server.rate = 2
    rig.client.send_campaign(NAME, news(600))
    resend_server.on(error(429, "rate_limit_exceeded", headers={"retry-after": "1"}), times=1)
    run_to_the_end(rig, sqlite_admin)
    assert (arrived(resend_server), {each.attempts for each in sqlite_admin.records()}) == (once_each(600), {1})


def test_a_quota_counts_every_mail_of_a_batch(rig, sqlite_admin, resend_server):
    rig.client.send_campaign(NAME, news(300))
    rig.drain(f"{RESEND}?quota=200/d")
    assert (arrived(resend_server).total(), sqlite_admin.stats().quotas[0].used) == (180, 180)


def test_staging_redirects_every_mail(rig, resend_server):
    rig.client.send_campaign(NAME, news(3))
    rig.drain(RESEND, redirect_to=ANN)
    assert arrived(resend_server) == {ANN: 3}


@pytest.mark.parametrize("meanwhile", ["cancel", "pause", "suppress", "erase", "expiry"])
def test_an_unanswered_batch_is_repeated_unchanged(any_rig, admin, resend_server, meanwhile):
    leave_unanswered(any_rig, resend_server, expires_at=timedelta(seconds=2.5) if meanwhile == "expiry" else None)
    records = list(admin.records())
    assert not admin.cancel(records[0].id)
    match meanwhile:
        case "cancel":
            assert admin.cancel_matching(campaign=NAME) == 0
        case "pause":
            admin.pause(campaign=NAME)
        case "suppress":
            admin.suppress(person(1))
        case "erase":
            assert admin.erase(person(1)).mails == 0
        case "expiry":
            wait_until(lambda: time.time() > records[0].expires_at.timestamp())
    run_to_the_end(any_rig, admin)
    first, second = resend_server.requests
    assert (first.body, first.headers["Idempotency-Key"]) == (second.body, second.headers["Idempotency-Key"])
    assert (arrived(resend_server), counts(admin), list(any_rig.store.contents.ids())) == (
        once_each(5),
        {"sent": 5},
        [],
    )
    wait_until(lambda: bool(list(admin.records(to=person(1)))) == (meanwhile != "erase"))


def test_after_an_unanswered_batch_a_failover_adds_one_copy_and_obeys_the_gates(any_rig, admin, resend_server, smtp):
    leave_unanswered(any_rig, resend_server)
    resend_server.on(error(401, "invalid_api_key"))
    admin.suppress(person(4))
    run_to_the_end(any_rig, admin, [RESEND, smtp.url])
    assert (Counter(each.recipients[0] for each in smtp.mails), arrived(resend_server)) == (once_each(4), once_each(5))
    assert counts(admin) == {"sent": 4, "cancelled": 1}
    admin.erase(person(1))
    assert list(any_rig.store.contents.ids()) == []


class Subclass(ResendRelay):
    def relay(self, mail):
        return super().relay(mail)


class Wrapper:
    def __init__(self):
        self.inner = ResendRelay()

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def relay(self, mail):
        return self.inner.relay(mail)


class OnlyConfigured(ResendRelay):
    def __init__(self):
        super().__init__(timeout=5)


def with_its_method_replaced():
    relay = ResendRelay()
    original = relay.relay
    relay.relay = lambda mail: original(mail)
    return relay


@pytest.mark.parametrize(
    ("make", "requests"),
    [
        (Subclass, ["single"] * 5),
        (Wrapper, ["single"] * 5),
        (with_its_method_replaced, ["single"] * 5),
        (OnlyConfigured, [5]),
    ],
)
def test_no_batch_bypasses_a_relay_method_of_the_users_own(rig, resend_server, make, requests):
    rig.client.send_campaign(NAME, news(5))
    assert (rig.drain(make()).sent, sizes(resend_server)) == (5, requests)


def test_a_batch_that_was_surely_not_sent_fails_over_whole(rig, resend_server, smtp):
    resend_server.on(error(401, "invalid_api_key"))
    rig.client.send_campaign(NAME, news(20))
    assert (rig.drain([RESEND, smtp.url]).sent, len(smtp.mails), sizes(resend_server)) == (20, 20, [20])


def test_after_a_day_an_unanswered_batch_fails_as_maybe_delivered(rig, sqlite_admin, resend_server):
    rig.tune(workers_know_after=0)
    leave_unanswered(rig, resend_server)
    run_to_the_end(rig, sqlite_admin, _timings=Timings(batch_repeatable_for=-5))
    assert {(each.state, each.last_error[:23]) for each in sqlite_admin.records()} == {
        ("failed", "may have been delivered")
    }
    sqlite_admin.cancel_matching(campaign=NAME)
    assert (len(rig.client.send_campaign(NAME, news(5)).in_doubt), len(resend_server.requests)) == (5, 1)


def test_a_batch_that_hangs_is_given_up_and_repeated(rig, sqlite_admin, resend_server, gate):
    resend_server.after_delivery(gate, times=1)
    rig.client.send_campaign(NAME, news(5))
    rig.start(RESEND, relay_timeout=0.5, retry_delay=0.1)
    wait_until(lambda: counts(sqlite_admin) == {"sent": 5}, PATIENCE)
    assert (arrived(resend_server), sizes(resend_server)) == (once_each(5), [5, 5])


def test_old_batches_are_forgotten(rig, resend_server):
    rig.client.send_campaign(NAME, news(2))
    rig.drain(RESEND)
    for days, left in ((7, 1), (9, 0)):
        batches.forget_old(rig.store, time.time() + days * 86400)
        assert sum(map(len, rig.store.documents.between("batch:", "batch:~"))) == left


@pytest.mark.parametrize(
    "reply",
    [error(429, "rate_limit_exceeded", headers={"retry-after": "1"}), error(400, "validation_error")],
    ids=["429", "400"],
)
def test_a_refused_repeat_neither_fails_over_nor_ends_the_batch(rig, sqlite_admin, resend_server, smtp, reply):
    leave_unanswered(rig, resend_server)
    resend_server.on(reply, times=1)
    run_to_the_end(rig, sqlite_admin, [RESEND, smtp.url])
    assert (arrived(resend_server), smtp.mails, sizes(resend_server)) == (once_each(5), [], [5, 5, 5])


def test_a_repeat_needs_no_quota_and_keeps_its_bodies(rig, sqlite_admin, resend_server, smtp):
    rig.client.send_campaign(NAME, news(5), priority="normal")
    resend_server.after_delivery(DROP, times=1)
    rig.drain(f"{RESEND}?quota=100/d", retry_delay=3)
    rig.send_many(95)
    rig.start([f"{RESEND}?quota=100/d", smtp.url], keep_bodies="1h")
    wait_until(lambda: counts(sqlite_admin) == {"sent": 5}, PATIENCE, 0.1)
    assert (
        arrived(resend_server) - Counter({ANN: 95}),
        [each for each in smtp.mails if ANN not in each.recipients],
    ) == (once_each(5), [])
    assert all(sqlite_admin.content(record.id) for record in sqlite_admin.records(campaign=NAME))


def test_a_whole_batch_is_repeated_in_one_request(rig, sqlite_admin, resend_server):
    rig.client.send_campaign(NAME, news(100))
    resend_server.on(error(500, "internal_server_error"), times=2)
    run_to_the_end(rig, sqlite_admin)
    assert sizes(resend_server) == [100] * 3


def test_batches_that_hang_or_a_rate_hold_up_no_urgent_mail(rig, resend_server, gate):
    resend_server.on(gate, when=lambda request: request.path.endswith("batch"))
    rig.client.send_campaign(NAME, news(300))
    rig.start(RESEND, rate=40)
    wait_until(lambda: len(resend_server.requests) == 4)
    rig.wait_for("sent", *rig.send_many(25, priority="high"))
    assert sizes(resend_server)[:5] == [40, 40, 40, 40, "single"]


@pytest.mark.parametrize("then", ["the key is back", "a cancel"])
def test_a_batch_is_repeated_to_no_other_account(rig, sqlite_admin, resend_server, smtp, then):
    def accounts(*keys):
        return [ResendRelay(key) for key in keys]

    resend_server.api_keys = {"re_second", "re_changed"}
    rig.client.send_campaign(NAME, news(5))
    resend_server.after_delivery(DROP, times=1)
    rig.drain(accounts("re_first", "re_second"), retry_delay=1)
    resend_server.api_keys, calls = None, len(resend_server.requests)
    other = rig.start([*accounts("re_first", "re_changed"), smtp.url], visibility_timeout=1)
    wait_until(
        lambda: all("waits for a worker that has the API key" in each.last_error for each in sqlite_admin.records())
    )
    assert all(each.may_have_arrived for each in sqlite_admin.records())
    if then == "a cancel":
        sqlite_admin.cancel_matching(campaign=NAME)
        wait_until(lambda: counts(sqlite_admin) == {"cancelled": 5})
        assert all(each.may_have_arrived for each in sqlite_admin.records())
    other.stop()
    assert (len(resend_server.requests), smtp.mails) == (calls, [])
    if then == "the key is back":
        run_to_the_end(rig, sqlite_admin, accounts("re_first", "re_second"))
        assert (arrived(resend_server), counts(sqlite_admin)) == (once_each(5), {"sent": 5})
