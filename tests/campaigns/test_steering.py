"""Stop, fix, go on."""

import json
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cloudmail import CloudMailError, ConfigurationError, NoAnswerError, PermanentRelayError, StoreError
from cloudmail.dispatch.options import Timings
from tests.campaigns.lists import NAME, copies, counts, news, person
from tests.dispatch.rig import PATIENCE, about
from tests.support.script import delay
from tests.support.waiting import wait_until


def wait_until_finished(admin):
    wait_until(lambda: admin.campaign(NAME).state == "finished", PATIENCE, 0.2, what="the campaign's end")


def test_a_paused_campaign_waits_while_other_mail_goes(any_rig, admin, relay):
    any_rig.tune(azure_parked_for=2)
    any_rig.client.send_campaign(NAME, news(3))
    admin.pause(campaign=NAME)
    any_rig.client.send_campaign(NAME, news(110))
    any_rig.client.send_campaign("other", news(2, "Other"))
    any_rig.send("Plain", priority="low")
    any_rig.drain(relay)
    assert (sorted(relay.accepted), admin.stats().paused_campaigns) == (["Other", "Other", "Plain"], (NAME,))
    assert (admin.campaign(NAME).state, counts(admin)) == ("paused", {"pending": 110})

    any_rig.start(relay)
    admin.resume(campaign=NAME)
    wait_until_finished(admin)
    assert (relay.accepted.count("News"), {each.attempts for each in admin.records(campaign=NAME)}) == (110, {1})


def test_a_pause_stops_mail_that_a_worker_holds(any_rig, admin, relay, gate):
    any_rig.tune(azure_parked_for=2)
    any_rig.client.send_campaign(NAME, news(20))
    relay.on(gate, times=1)
    orders = any_rig.start(relay, threads=1)._runtime.orders
    relay.wait_for_calls(1)
    admin.pause(campaign=NAME)
    wait_until(lambda: orders.controls.paused_campaigns)
    gate.open()
    wait_until(lambda: counts(admin) == {"sent": 1, "pending": 19}, PATIENCE, 0.2)
    admin.resume(campaign=NAME)
    wait_until_finished(admin)
    assert set(copies(relay).values()) == {1}


@pytest.mark.parametrize("meanwhile", ["resumed again", "the store fails"])
def test_a_worker_loses_no_wake_up_of_a_campaign(rig, relay, monkeypatch, meanwhile):
    runtime = rig.start(relay, _timings=Timings(tick=0.1))._runtime
    woken = []

    def wake(campaign):
        woken.append(campaign)
        if len(woken) > 1:
            return
        if meanwhile == "the store fails":
            raise StoreError("away")
        runtime.orders.resumed.add(campaign)

    monkeypatch.setattr(runtime.store.members, "wake", wake)
    runtime.orders.resumed.add(NAME)
    wait_until(lambda: woken == [NAME, NAME], what="the second wake-up")


def test_a_corrected_run_reaches_those_who_have_not_had_the_old_mail(any_rig, admin, relay):
    any_rig.tune(workers_know_after=0)
    relay.on(PermanentRelayError("550 No"), when=lambda outgoing: outgoing.recipients == (person(1),), times=1)
    relay.on(NoAnswerError("cut"), when=lambda outgoing: outgoing.recipients == (person(2),), times=1)
    any_rig.client.send_campaign(NAME, news(3, "Old"))
    any_rig.drain(relay, retry_delay=600)
    any_rig.client.send_campaign(NAME, news(120, "Old"))
    admin.pause(campaign=NAME)
    assert admin.cancel_matching(campaign=NAME) == 119
    assert (admin.campaign(NAME).state, admin.stats().failed) == ("cancelled", 0)
    admin.cancel_matching(campaign=NAME)

    result = any_rig.client.send_campaign(NAME, news(range(119), "New"))
    assert (result.queued, result.skipped, result.in_doubt) == (117, 2, (person(2),))
    any_rig.drain(relay)
    assert (relay.accepted.count("Old"), relay.accepted.count("New")) == (1, 117)
    assert (admin.campaign(NAME).total, counts(admin)) == (120, {"sent": 118, "pending": 1, "cancelled": 1})


def test_nobody_gets_both_while_workers_are_running(any_rig, admin, relay):
    relay.on(delay(0.15), when=about("Old"))
    any_rig.client.send_campaign(NAME, news(120, "Old"))
    for _ in range(2):
        any_rig.start(relay, threads=1)
    relay.wait_for_calls(5)
    admin.cancel_matching(campaign=NAME)
    result = any_rig.client.send_campaign(NAME, news(120, "New"))
    wait_until_finished(admin)
    got = defaultdict(list)
    for call in relay.calls:
        got[call.mail.recipients[0]].append(call.mail.message.subject)
    assert (len(got), set(map(tuple, got.values()))) == (120, {("Old",), ("New",)})
    assert (result.queued, result.in_doubt, counts(admin)) == (relay.accepted.count("New"), (), {"sent": 120})


def test_a_new_run_waits_for_a_call_under_way(rig, sqlite_admin, relay, gate):
    rig.tune(workers_know_after=0)
    rig.client.send_campaign(NAME, news(1, "Old"))
    relay.on(gate, times=1)
    rig.start(relay)
    relay.wait_for_calls(1)
    sqlite_admin.cancel_matching(campaign=NAME)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(rig.client.send_campaign, NAME, news(2, "New"))
        time.sleep(1.5)
        gate.open()
    assert (running.result().queued, running.result().skipped, running.result().in_doubt) == (1, 1, ())


def test_a_sender_stops_when_its_campaign_is_cancelled(rig, sqlite_admin, relay):
    def cancelled_meanwhile():
        yield from news(5)
        assert sqlite_admin.campaign(NAME).state == "running"
        sqlite_admin.cancel_matching(campaign=NAME)

    with pytest.raises(CloudMailError, match="cancelled while"):
        rig.client.send_campaign(NAME, cancelled_meanwhile())
    assert (rig.drain(relay).sent, sqlite_admin.campaign(NAME).state) == (0, "cancelled")


def test_a_filter_cancels_part_of_a_campaign(any_rig, admin, relay):
    any_rig.client.send_campaign(NAME, news(3))
    any_rig.client.send_campaign("other", news(3))
    assert admin.cancel_matching(campaign=NAME, to=person(1)) == 1
    assert (any_rig.drain(relay).sent, admin.campaign(NAME).state) == (5, "finished")
    with pytest.raises(ConfigurationError, match="either a priority or a campaign"):
        admin.pause(priority="low", campaign=NAME)


def test_the_commands(cli, on_store, any_rig, relay):
    Path("news").mkdir()
    Path("news/en.html").write_text('{% extends "layout.html" %}{% block subject %}Hi {{ name }}{% endblock %}')
    Path("list.csv").write_text(
        f'email,name,unsubscribe\n"{person(0)}; {person(1)}",Ann,\n{person(2)},Bob,https://example.com/own\n{person(0)},Ann,\n'
    )
    send = (
        "send",
        "--from",
        "shop@example.com",
        "--csv",
        "list.csv",
        "--templates",
        ".",
        "--template",
        "news",
        "--campaign",
        NAME,
    )
    assert cli(*send, "--dry-run").stdout.startswith("Would queue up to 4 mails.")
    assert cli(*send).stdout.startswith(f"Queued 3 mails for {NAME}. Skipped 1 that were repeated")
    assert cli("pause", "--campaign", NAME).stdout == f"Paused: campaign {NAME}.\n"
    assert cli("campaigns").stdout.splitlines()[1].split()[:4] == ["paused", "3", "3", "0"]
    assert cli("resume", "--campaign", NAME).stdout == "Nothing is paused.\n"
    assert cli("cancel", "--campaign", NAME, "--yes").stdout == "Cancelled 3 mails.\n"
    assert cli(*send).stdout.startswith("Queued 3 mails")

    relay.on(PermanentRelayError("550 No"), when=about("Hi Bob"), times=1)
    any_rig.drain(relay)
    assert "failed      1 (33.3%)" in cli("campaigns", NAME).stdout
    assert len(cli("retry", "--campaign", NAME).stdout.splitlines()) == 1
    any_rig.drain(relay)
    shown = json.loads(cli("campaigns", NAME, "--json").stdout)
    assert (shown["state"], shown["total"], shown["counts"]["sent"]) == ("finished", 3, 3)
    assert len(json.loads(cli("list", "--campaign", NAME, "--state", "sent", "--json").stdout)) == 3
    assert '<a href="https://example.com/own"' in relay.calls[-1].mail.message.html
    for command in (["pause"], ["resume"], ["cancel", "--yes"], ["retry"]):
        assert "has no campaign 'may-nws'" in cli(*command, "--campaign", "may-nws", code=1).stderr
    assert "one recipient each" in cli(*send, "--bcc", "x@example.com", code=2).stderr


def test_after_another_kind_of_cancel_a_new_run_says_how_to_go_on(rig, sqlite_admin, caplog):
    rig.client.send_campaign(NAME, news(3))
    sqlite_admin.cancel_matching(everything=True)
    assert rig.client.send_campaign(NAME, news(3)).skipped == 3
    assert "skipped 3 of campaign may-news, whose mail was cancelled" in caplog.text
