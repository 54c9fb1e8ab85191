"""What workers report, and their turns at housekeeping."""

import os
import time
from importlib import metadata

from cloudmail import PermanentRelayError, RelayUnavailableError
from cloudmail.dispatch.options import Timings
from cloudmail.features import workers
from cloudmail.features.documents import keys
from tests.dispatch.rig import about
from tests.stores.rig import DAY, HOUR
from tests.support.waiting import wait_until


def test_a_worker_reports_itself_and_its_relays_until_it_stops(any_rig, admin, relay):
    dispatcher = any_rig.start(relay, _timings=Timings(tick=0.1))
    [worker] = wait_until(lambda: admin.stats().workers)
    assert (worker.pid, worker.version, worker.relays[0].paused) == (os.getpid(), metadata.version("cloudmail"), None)
    relay.on(RelayUnavailableError("ann@example.com may not log in"))
    any_rig.send()
    assert wait_until(lambda: admin.stats().workers[0].relays[0].paused) == "ADDRESS may not log in"
    assert workers.alive(any_rig.store.documents, any_rig.queue, time.time() + 120) == []
    dispatcher.stop()
    assert admin.stats().workers == ()


def test_outcomes_are_counted_by_the_hour_for_thirty_days(any_rig, admin, relay):
    relay.on(PermanentRelayError("no"), when=about("Bad"))
    for subject in ("Good", "Bad"):
        any_rig.send_many(2, subject)
        any_rig.drain(relay)
    hours = admin.stats().hours
    assert [sum(hour.counts.get(outcome, 0) for hour in hours) for outcome in ("sent", "failed")] == [2, 2]
    documents, kept = any_rig.store.documents, []
    for days in (29, 32):
        workers.forget_old(documents, any_rig.queue, time.time() + days * DAY)
        kept.append(bool(keys(documents, f"counts:{any_rig.queue}:")))
    assert kept == [True, False]


def test_a_count_whose_answer_was_lost_is_added_once(rig):
    hour = time.time() // HOUR * HOUR
    for write_id in ("a.0", "a.0", "b.0"):
        workers.add_counts(rig.store.documents, rig.queue, hour, {"sent": 2}, write_id)
    assert list(workers.hourly_counts(rig.store.documents, rig.queue, hour)) == [(hour, {"sent": 4})]


def test_one_worker_at_a_time_does_housekeeping(any_rig):
    turns = [("a", 0), ("b", 10), ("a", 50), ("b", 100), ("b", 111), ("a", 112)]
    taken = [workers.take_housekeeping_turn(any_rig.store.documents, any_rig.queue, who, at, 60) for who, at in turns]
    assert taken == [True, False, True, False, True, False]
