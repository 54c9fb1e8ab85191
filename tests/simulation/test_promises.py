"""Whatever is ordered and whatever strikes, cloudmail keeps the promises in `promises.py`.

CLOUDMAIL_TEST_SEEDS=100 runs more of it. A seed gives the same run every time, and a failure prints all that happened.
"""

import os
from dataclasses import replace

import pytest

from cloudmail import StoreError
from cloudmail.features import controls
from cloudmail.features.campaigns import batches
from cloudmail.model import suppression, transitions
from cloudmail.stores.azure import rules
from tests.simulation.programs import replace_everywhere
from tests.simulation.promises import Judge
from tests.simulation.providers import BatchingProvider, SingleProvider
from tests.simulation.scenario import Scenario
from tests.simulation.storage_account import URL

PROVIDERS = {"singly": SingleProvider, "in batches": BatchingProvider}


def seeds(by_default):
    return pytest.mark.parametrize("seed", range(int(os.environ.get("CLOUDMAIL_TEST_SEEDS", by_default))))


def check(scenario):
    try:
        assert Judge(scenario.run()).breaches() == []
    finally:
        print("\n".join(scenario.history.log))


@pytest.fixture(params=PROVIDERS)
def provider(request):
    return PROVIDERS[request.param]


@seeds(1)
def test_on_sqlite(sqlite_url, provider, seed):
    check(Scenario(sqlite_url, provider, 100 + seed))


@seeds(1)
def test_on_postgres(postgres_url, provider, seed):
    check(Scenario(postgres_url, provider, 200 + seed))


@seeds(4)
def test_on_azure(provider, seed):
    check(Scenario(URL, provider, seed))


@seeds(1)
def test_on_azurites_table(azurite, provider, queue, seed):
    with azurite.tables() as service, service.create_table(queue.replace("-", "")) as table:
        try:
            check(Scenario(URL, provider, 300 + seed, real_table=table, seconds=30))
        finally:
            table.delete_table()


def test_a_seed_gives_the_same_run():
    first, second = (Scenario(URL, BatchingProvider, 1, seconds=30).run().history.log for _ in range(2))
    assert first == second


def unreadable_orders_count_as_unchanged(patch):
    read = controls.read_controls

    def read_or_keep(store, known):
        try:
            return read(store, known)
        except StoreError:
            return known

    replace_everywhere(patch, read, read_or_keep)


def a_campaigns_pause_is_not_read(patch):
    read = controls.read_controls

    def read_without_it(store, known):
        found = read(store, known)
        return replace(
            found, campaigns={name: type(each)(generation=each.generation) for name, each in found.campaigns.items()}
        )

    replace_everywhere(patch, read, read_without_it)


def opt_outs_stop_nothing(patch):
    why_stopped = suppression.why_stopped
    replace_everywhere(patch, why_stopped, lambda reasons, **_: why_stopped(reasons, obeys_opt_outs=False))


def cancels_go_by_the_senders_clock(patch):
    is_cancelled = controls.Controls.is_cancelled
    patch.setattr(
        controls.Controls,
        "is_cancelled",
        lambda self, header, summary, stored_at: is_cancelled(self, header, summary, header.queued_at),
    )


def a_lapsed_lease_leaves_no_doubt(patch):
    claim = transitions.claim

    def claim_without_doubt(stored, **options):
        state, progress = claim(stored, **options)
        return transitions.Status(state, progress.but(may_have_arrived=stored.progress.may_have_arrived))

    replace_everywhere(patch, claim, claim_without_doubt)


def mail_that_was_only_held_is_in_doubt(patch):
    claim = transitions.claim

    def claim_in_doubt(stored, **options):
        return claim(stored._replace(progress=stored.progress.but(only_held=False)), **options)

    replace_everywhere(patch, claim, claim_in_doubt)


def a_cancel_frees_no_key(patch):
    replace_everywhere(patch, rules.cancel_unseen, lambda row, mail_id, now, **_: rules.cancel(row, mail_id, now))


def an_unanswered_batch_counts_as_not_sent(patch):
    look_up = batches.look_up

    def end_and_look_up(store, key, now):
        batches.end(store, key, {})
        return look_up(store, key, now)

    replace_everywhere(patch, look_up, end_and_look_up)


PLANTED = {
    unreadable_orders_count_as_unchanged: (SingleProvider, ["outages"], "_hold"),
    a_campaigns_pause_is_not_read: (SingleProvider, ["refusals"], "pauses_hold"),
    opt_outs_stop_nothing: (SingleProvider, ["refusals"], "suppressions_hold"),
    cancels_go_by_the_senders_clock: (SingleProvider, ["skew"], "cancels_hold"),
    a_lapsed_lease_leaves_no_doubt: (SingleProvider, ["kills"], "records_are_true"),
    mail_that_was_only_held_is_in_doubt: (SingleProvider, ["kills"], "doubt_is_bounded"),
    a_cancel_frees_no_key: (SingleProvider, ["skew"], "keys_hold"),
    an_unanswered_batch_counts_as_not_sent: (BatchingProvider, ["no answers"], "campaigns_mail_once"),
}


@pytest.mark.parametrize("plant", PLANTED, ids=lambda plant: plant.__name__)
def test_it_catches_a_fault_that_is_put_in(plant, monkeypatch):
    """It goes on to the first seed that shows the fault, since any change to cloudmail shuffles what a seed does."""
    provider, faults, promise = PLANTED[plant]
    plant(monkeypatch)
    for seed in range(40):
        breaches = Judge(Scenario(URL, provider, seed, faults=faults).run()).breaches()
        if any(breach.partition(":")[0].endswith(promise) for breach in breaches):
            return
    pytest.fail("no seed showed it")
