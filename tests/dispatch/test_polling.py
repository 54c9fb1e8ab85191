"""When the store is asked for mail, on a clock that the test turns."""

from itertools import pairwise

from cloudmail.dispatch.rules.polling import PollSchedule
from cloudmail.model.header import PRIORITIES


def polls(schedule, until, has_mail=lambda priority, now: False):
    """The time and priority of each poll of a store that cannot peek."""
    made = []
    while (now := max(min(map(schedule.poll_at, PRIORITIES)), 0)) < until:
        priority = min(PRIORITIES, key=schedule.poll_at)
        schedule.polled(priority, now, found_mail=has_mail(priority, now), expects_more=False)
        made.append((now, priority))
    return made


def longest_gap(made, priority, after):
    times = [now for now, each in made if each == priority and now >= after]
    return round(max(later - earlier for earlier, later in pairwise(times)), 3)


def test_an_idle_hour_stays_under_the_budget_even_just_after_a_start():
    documents_of_three_relays = 3 * 60
    assert len(polls(PollSchedule(0, 5), until=3600)) + documents_of_three_relays <= 10_800


def test_a_busy_lane_is_asked_often_and_the_high_one_keeps_up():
    made = polls(PollSchedule(0, 5), until=60, has_mail=lambda priority, _: priority == "low")
    assert [longest_gap(made, priority, after=30) for priority in PRIORITIES] == [0.25, 1, 0.05]


def test_a_peek_brings_a_poll_forward_unless_that_lane_keeps_failing():
    schedule = PollSchedule(0, 5)
    schedule.polled("high", 10, found_mail=False, expects_more=False)
    schedule.polled("low", 10, found_mail=False, expects_more=False)
    schedule.failed("normal", 10)
    schedule.peeked(["high", "normal"], 10.1)
    assert [max(schedule.poll_at(priority), 10.1) for priority in PRIORITIES] == [10.1, 11, 15]
