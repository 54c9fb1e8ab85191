"""Shared limits and gates on a simulated clock, where rates and days can be counted exactly."""

import bisect
from dataclasses import replace

import pytest

from cloudmail import StoreError
from cloudmail.features import controls
from cloudmail.providers.limits import parse_limits
from tests.simulation.world import HOUR, World, states


def limited(world, rate=None, quota=None):
    relay = world.relay()
    relay._profile = replace(relay._profile, limits=parse_limits("owner", rate, quota))
    return relay


def most_within(seconds, times):
    return max(bisect.bisect_left(times, time + seconds) - at for at, time in enumerate(times))


def break_documents(world):
    def fail(*_):
        raise StoreError("down")

    world.store.documents.get = fail


@pytest.mark.parametrize("workers", [1, 3, 10])
@pytest.mark.parametrize(("rate", "per_second"), [("10/s", 10), ("100/s", 100), ("2/s", 2)])
def test_workers_keep_to_the_rate_together_and_reach_it(workers, rate, per_second):
    world = World(workers)
    relay = limited(world, rate)
    world.send(40 * per_second)
    world.start(workers)
    world.run(30)
    assert most_within(5, relay.calls) <= 1.2 * 5 * per_second
    assert len(relay.calls) >= 0.9 * 30 * per_second


def test_a_slow_rate_holds_across_cron_runs():
    world = World(1, tick=0.5)
    relay = limited(world, "6/m")
    for _ in range(10):
        world.send(1)
        world.drain()
    assert (len(relay.calls), most_within(9, relay.calls)) == (10, 1)


@pytest.mark.parametrize("seed", range(3))
def test_no_crash_overspends_a_quota_and_its_window_slides(seed):
    world = World(seed, tick=20)
    relay = limited(world, quota="200/h")
    mails = world.send(600, every=3)
    while world.age < 5 * HOUR:
        world.start(3)
        world.run(world.random.uniform(1, 900))
        world.kill()
    assert 190 <= most_within(HOUR, relay.calls) <= 200
    assert states(mails) == {"sent": 600}


def test_urgent_mail_goes_at_once_behind_low_mail_that_has_used_its_share():
    world = World(1, tick=5)
    limited(world, quota="100/d")
    low = world.send(150, priority="low")
    world.start(3)
    world.run(HOUR)
    urgent = world.send(12, priority="high")
    world.run(30)
    assert (states(low)["sent"], states(urgent)["sent"]) == (90, 10)
    assert {row.header.progress.attempts for row in low if row.state == "pending"} == {0}


@pytest.mark.parametrize("limit", [{"rate": "10/s"}, {"quota": "5000/d"}, {}], ids=str)
def test_nothing_starts_on_an_old_view_while_the_documents_are_unreachable(limit):
    world = World(1)
    relay = limited(world, **limit)
    world.send(2000, every=0.05)
    world.start(2)
    world.run(10)
    break_documents(world)
    world.run(30)
    assert 9 < max(relay.calls) <= 15


def test_every_worker_obeys_a_pause_and_its_end_within_five_seconds():
    world = World(1)
    relay = world.relay()
    world.send(3000, every=0.02)
    world.start(3)
    world.run(10.3)
    controls.pause(world.store, ["normal"], world.clock.now)
    world.run(30)
    assert 10 < max(relay.calls) <= 15.3
    controls.resume(world.store, ["normal"])
    world.run(5)
    assert max(relay.calls) > 40.3
