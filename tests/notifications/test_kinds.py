"""Every ending and event reaches the app, whichever program causes it."""

import logging
import time
from datetime import UTC, datetime, timedelta

import pytest

from cloudmail import EmailAdmin, EmailClient, PermanentRelayError, RelayResult
from cloudmail.dispatch import orders
from cloudmail.features import controls
from cloudmail.features.maintenance import Plan, run_chores
from cloudmail.model.terms import address_term
from tests.campaigns.lists import NAME, news
from tests.dispatch.rig import ANN, BOB, EVA, about, logged, mail, wait_for_line
from tests.stores.rig import DAY

UNKNOWN = f"550 5.1.1 <{BOB}> user unknown"


def test_a_workers_endings_and_refusals(any_rig, admin, relay, app):
    send = any_rig.client.send
    admin.suppress(EVA)
    relay.on(RelayResult(refused={BOB: UNKNOWN, ANN: "554 spam"}), when=about("Nobody"))
    relay.on(RelayResult(refused={BOB: UNKNOWN}), when=about("Partly"))
    relay.on(PermanentRelayError("554 content refused"), when=about("Refused whole"))
    relay.on(PermanentRelayError(UNKNOWN), when=about("Unknown"))
    expected = {
        send(mail(tags={"invoice": "7"})): [("sent", "")],
        send(mail("Partly", to=[ANN, BOB, EVA])): [("refused", BOB), ("refused", EVA), ("sent", "")],
        send(mail("Nobody", to=[ANN, BOB])): [("failed", ""), ("refused", ANN), ("refused", BOB)],
        send(mail("Refused whole")): [("failed", "")],
        send(mail("Unknown", to=BOB)): [("failed", ""), ("refused", BOB)],
        send(mail(to=EVA)): [("cancelled", ""), ("refused", EVA)],
        send(mail(), expires_at=timedelta(0)): [("expired", "")],
    }
    any_rig.drain(relay, notify=app)

    assert {mail_id: app.told(mail_id) for mail_id in expected} == expected
    refusals = {(each.recipient, each.detail, each.is_hard_bounce) for each in app.taken if each.kind == "refused"}
    assert refusals == {(BOB, UNKNOWN, True), (ANN, "554 spam", False), (EVA, "suppressed (manual)", False)}
    [first] = (each for each in app.taken if each.tags)
    assert (first.tags, first.queue, first.campaign, first.detail) == ({"invoice": "7"}, any_rig.queue, None, "")
    assert abs(first.at - datetime.now(UTC)) < timedelta(minutes=5)
    assert "554 content refused" in {each.detail for each in app.taken if each.kind == "failed"}
    assert (len({each.id for each in app.taken}), admin.stats().notifications.waiting) == (len(app.taken), 0)


def test_cancels_by_anyone_but_the_sender(any_rig, admin, relay, app):
    later = {"send_at": timedelta(days=1)}
    any_rig.drain(relay, notify=app)
    own, by_id, by_tag = (any_rig.client.send(mail(tags={"n": str(number)}), **later) for number in range(3))
    erased = any_rig.client.send(mail(to=EVA), **later)
    any_rig.drain(relay)
    own_unseen, unseen, unseen_by_tag = (any_rig.client.send(mail(tags={"n": str(number)})) for number in range(3))
    any_rig.client.send_campaign(NAME, news(120), **later)

    assert all(
        [any_rig.client.cancel(own), any_rig.client.cancel(own_unseen), admin.cancel(by_id), admin.cancel(unseen)]
    )
    admin.cancel("0" * 32)
    admin.cancel_matching(tags={"n": "2"})
    admin.cancel_matching(campaign=NAME)
    admin.erase(EVA)
    any_rig.drain(relay, notify=app)

    assert {each.kind for each in app.taken} == {"cancelled"}
    singles = sorted(each.mail_id for each in app.taken if each.campaign is None)
    assert (singles, len(app.taken)) == (sorted([by_id, by_tag, erased, unseen, unseen_by_tag]), 125)


def test_a_campaign_in_batches(any_rig, app, resend_server):
    any_rig.client.send_campaign(NAME, news(150))
    any_rig.drain("resend://", notify=app)
    assert ({(each.kind, each.campaign) for each in app.taken}, len(app.taken)) == ({("sent", NAME)}, 150)


def test_events_between_two_cron_runs(any_rig, admin, relay, app):
    mail_id = any_rig.client.send(mail(to=[ANN, BOB]))
    any_rig.drain(relay, notify=app)
    long_ago = datetime.now(UTC) - timedelta(days=9)
    for _ in range(2):
        admin.report(mail_id, BOB, "bounced", detail=UNKNOWN, at=long_ago)
    for kind in ("delayed", "delivered", "complained", "unsubscribed"):
        admin.report(mail_id, ANN, kind)
    admin.report(mail_id, ANN, "bounced", detail="552 mailbox full")
    waiting = admin.stats().notifications
    assert (waiting.waiting, waiting.oldest_seconds < 300) == (6, True)

    any_rig.drain(relay, notify=app)
    assert [kind for kind, recipient in app.told() if recipient == ANN] == sorted(
        ["delayed", "delivered", "complained", "unsubscribed", "bounced"]
    )
    [hard] = (each for each in app.taken if each.is_hard_bounce)
    assert (hard.recipient, hard.detail, hard.at) == (BOB, UNKNOWN, long_ago)


def test_a_retried_mail_tells_of_each_ending(any_rig, admin, relay, app):
    mail_id = any_rig.send()
    relay.on(PermanentRelayError("no"), times=2)
    for _ in range(3):
        any_rig.drain(relay, notify=app)
        admin.retry(mail_id)
    assert ([each.kind for each in app.taken], len({each.id for each in app.taken})) == (
        ["failed", "failed", "sent"],
        3,
    )


def test_a_mail_that_is_stopped_after_a_crash_may_have_arrived(any_rig, admin, relay, app, gate, caplog):
    caplog.set_level(logging.INFO)
    relay.on(gate)
    cut_short = any_rig.send()
    crashed = any_rig.start(relay, notify=app, visibility_timeout=2)
    relay.wait_for_calls(1)
    admin.suppress(ANN)
    crashed.stop(0)
    never_tried = any_rig.send()
    any_rig.start(relay, notify=app)
    app.wait_for(4)
    wait_for_line(caplog, "may have arrived")

    assert {(each.mail_id, each.kind, each.may_have_arrived) for each in app.taken} == {
        *((cut_short, kind, True) for kind in ("cancelled", "refused")),
        *((never_tried, kind, False) for kind in ("cancelled", "refused")),
    }
    [line] = (each for each in logged(caplog, logging.INFO) if "may have arrived" in each)
    assert line.startswith(f"cancelled {cut_short}")


def test_the_queue_keeps_what_any_worker_asks_for_and_no_more(rig, sqlite_admin, relay, app):
    rig.send()
    rig.drain(relay)
    assert list(rig.store.documents.between("not", "nou")) == []

    rig.drain(relay, notify=app, notify_on="failed")
    rig.drain(relay, notify=app, notify_on=["sent"])
    relay.on(PermanentRelayError("no"), when=about("Bad"))
    rig.send(), rig.send("Bad"), rig.send(expires_at=timedelta(0))
    rig.drain(relay)
    rig.drain(relay, notify=app, notify_on="failed")
    assert (app.told(), sqlite_admin.stats().notifications.waiting) == ([("failed", "")], 1)


def test_seven_days_after_the_last_worker_nothing_is_kept(rig, sqlite_admin, relay, app, caplog):
    rig.drain(relay, notify=app)
    rig.send()
    rig.drain(relay)
    for days, waiting in ((6.9, 1), (7.1, 0)):
        list(run_chores(rig.store, Plan(now=time.time() + days * DAY, retention=30 * DAY, outwait_leases=bool)))
        assert sqlite_admin.stats().notifications.waiting == waiting
    assert "dropped 1 notifications" in caplog.text
    rig.send()
    rig.drain(relay)
    assert sqlite_admin.stats().notifications.waiting == 0


@pytest.mark.parametrize("count", [2, 1100])
def test_a_purge_keeps_the_records_that_they_need(rig, sqlite_admin, relay, app, count):
    rig.drain(relay, notify=app)
    rig.client.send_many(mail(tags={"kind": "invoice"}) for _ in range(count))
    rig.drain(relay)
    assert sqlite_admin.purge(0).records == 0
    rig.drain(relay, notify=app)
    assert ([each.tags for each in app.taken], sqlite_admin.purge(0).records) == ([{"kind": "invoice"}] * count, count)


def test_after_an_erasure_they_hold_no_address(any_rig, admin, relay, app):
    any_rig.drain(relay, notify=app)
    mail_id = any_rig.client.send(mail(to=[ANN, BOB], tags={"user": BOB}))
    relay.on(RelayResult(refused={BOB: UNKNOWN}))
    any_rig.drain(relay)
    admin.report(mail_id, ANN, "bounced", detail=f"552 full, unlike {BOB}")
    stored = [
        page for place in any_rig.store.notes.places for page in place.between(f"notes:{any_rig.queue}", "notes~")
    ]
    assert (bool(stored), "@" in repr(stored)) == (True, False)
    admin.erase(BOB)
    any_rig.drain(relay, notify=app)
    assert (app.told(), BOB in repr(app.taken)) == ([("bounced", ANN), ("refused", ""), ("sent", "")], False)


def test_an_erasure_under_way_hides_nobody_elses_address(rig, sqlite_admin, relay, app, monkeypatch):
    rig.drain(relay, notify=app)
    rig.client.send(mail(to=[ANN, BOB, EVA], tags={"user": BOB}))
    relay.on(RelayResult(refused={ANN: "554 spam", BOB: UNKNOWN}))
    rig.drain(relay)
    controls.add_rule(rig.store, controls.Rule(time.time() + 1, (address_term(BOB),)))
    # A new worker that is slow to learn of the erasure must not notify meanwhile.
    monkeypatch.setattr(orders, "read_controls", lambda *given: time.sleep(0.3) or controls.read_controls(*given))
    rig.drain(relay, notify=app)
    assert (app.told(), BOB in repr(app.taken)) == ([("refused", ""), ("refused", ANN), ("sent", "")], False)


def test_mail_without_the_ledger_has_none(azure_rig, relay, app):
    with EmailClient(azure_rig.url, queue=azure_rig.queue, ledger=False) as client:
        client.send(mail())
    assert (azure_rig.drain(relay, notify=app).sent, app.calls) == (1, [])
    with EmailAdmin(azure_rig.url, queue=azure_rig.queue) as admin:
        assert admin.stats().notifications.waiting == 0
