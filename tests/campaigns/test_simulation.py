"""Whatever strikes, nobody gets two versions of a campaign, and nobody is missed unreported.

CLOUDMAIL_TEST_SEEDS=100 runs more of it.
"""

import os
from contextlib import closing, suppress

import pytest

from cloudmail.errors import CampaignError
from cloudmail.features.campaigns import composing, registry, sending, steering
from cloudmail.model.query import Query
from cloudmail.stores.azure import bundle, lease
from cloudmail.stores.sql import members
from tests.campaigns.lists import NAME, person
from tests.campaigns.world import PEOPLE, World

SEEDS = int(os.environ.get("CLOUDMAIL_TEST_SEEDS", 5))
STEPS = 60


def settle(world, until):
    for _ in range(400):
        if result := until():
            return result
        world.pass_time(20)
        for _ in range(4):
            world.work()
    raise AssertionError(f"it never came to rest: {list(world.store.members.of(NAME))}")


def send(world):
    with suppress(CampaignError):
        return world.send()
    return None


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("batch_size", [None, 4], ids=["singly", "in batches"])
def test_a_campaign_under_fire(store_url, queue, batch_size, seed, monkeypatch):
    monkeypatch.setattr(sending, "_GROUP", 5)
    monkeypatch.setattr(members, "LET_OTHERS_WRITE", 0)
    monkeypatch.setattr(composing, "_warn_once", lambda: None)
    with closing(World(store_url, queue, seed, batch_size)) as world:
        for module in (bundle, lease):
            monkeypatch.setattr(module, "time", world.clock)
        world.send()
        world.is_rough = True
        for _ in range(STEPS):
            world.act()
        world.is_rough = False
        steering.resume(world.store, NAME)
        result = settle(world, lambda: send(world))
        settle(world, lambda: not any(world.store.records(Query(is_waiting=True, campaign=NAME))))
        records = list(world.store.scan())
        total = steering.describe(world.store, registry.find(world.store, NAME), world.clock.now).total
        world.pass_time(2 * 86400)
        settle(world, lambda: not any(world.messages.values()))

    got = {address: subjects for address, subjects in world.inboxes.items() if subjects}
    assert [subjects for subjects in got.values() if len(set(subjects)) > 1] == []
    failed = {address for record in records if record.state == "failed" for address in record.recipients}
    assert {person(number) for number in range(PEOPLE)} - got.keys() - failed - set(result.in_doubt) == set()
    recorded = {
        (address, record.subject) for record in records if record.state == "sent" for address in record.recipients
    }
    assert recorded <= {(address, subjects[0]) for address, subjects in got.items()}
    assert (total, world.changed_requests) == (PEOPLE, 0)
    if batch_size:
        assert {len(subjects) for subjects in got.values()} <= {1}
