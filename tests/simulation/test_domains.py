"""A reply to RCPT that says "unavailable" may concern one domain, or the whole account."""

import logging

import pytest

from cloudmail import RelayUnavailableError
from cloudmail.errors import ThrottledError
from tests.simulation.world import DAY, HOUR, MINUTE, World, longest_wait, states

kinds = pytest.mark.parametrize("kind", [RelayUnavailableError, ThrottledError])


@pytest.fixture(autouse=True)
def _no_log(caplog):
    caplog.set_level(logging.CRITICAL, logger="cloudmail")


def at_rcpt(kind):
    error = kind("451 4.7.650 rate limited")
    error._is_about_a_recipient = True
    return error


def refused_mail(world, count, domains):
    return [world.send(1, "Refused", domain=f"slow{number % domains}.example")[0] for number in range(count)]


@kinds
@pytest.mark.parametrize("domains", [1, 3, 20])
def test_good_mail_passes_300_for_refused_domains_and_those_go_once_they_may(kind, domains):
    world = World(1)
    relay = world.relay(lambda subject: at_rcpt(kind) if subject == "Refused" else None)
    refused, good = refused_mail(world, 300, domains), world.send(20, after=0.001)
    world.start()
    world.run(30)
    assert states(good) == {"sent": 20}
    later = world.send(20, every=MINUTE)
    world.run(20 * MINUTE)
    assert (longest_wait(later) < 2, states(refused)["failed"], len(relay.calls) < 100 + 40 * domains) == (
        True,
        0,
        True,
    )
    relay.answer = lambda _: None
    world.run(12 * MINUTE)
    assert states(refused) == {"sent": 300}


@kinds
@pytest.mark.parametrize("domains", [1, 300])
def test_a_relay_that_refuses_every_mail_gets_under_two_calls_a_second_and_fails_none(kind, domains):
    world = World(1, tick=0.2)
    relay = world.relay(lambda _: at_rcpt(kind))
    refused = refused_mail(world, 300, domains)
    world.start()
    for _ in range(6):
        before = len(relay.calls)
        world.run(10)
        assert len(relay.calls) - before < 20
    world.run(HOUR)
    assert (len(relay.calls) < 1000, {row.header.progress.attempts for row in refused}) == (True, {0})
    relay.answer = lambda _: None
    world.run(12 * MINUTE)
    assert states(refused) == {"sent": 300}


def test_a_drain_gets_past_the_refused_domains():
    world = World(1)
    world.relay(lambda subject: at_rcpt(ThrottledError) if subject == "Refused" else None)
    refused_mail(world, 300, 10)
    good = world.send(20, after=0.001)
    assert (world.drain(), states(good)) == (0, {"sent": 20})


def test_a_second_relay_takes_the_refused_domain_and_the_first_keeps_the_rest():
    world = World(1)
    first, second = (
        world.relay(lambda subject: at_rcpt(ThrottledError) if subject == "Refused" else None),
        world.relay(),
    )
    refused = world.send(100, "Refused", every=1, domain="slow.example")
    good = world.send(100, every=1, after=0.5)
    world.start()
    world.run(2 * MINUTE)
    assert (states(refused + good), longest_wait(refused + good) < 2) == ({"sent": 200}, True)
    assert (len(first.copies) > 95, len(second.copies) < 105) == (True, True)


def test_mail_for_a_domain_that_is_refused_for_good_fails_in_the_end():
    world = World(1, tick=5)
    world.relay(lambda subject: at_rcpt(ThrottledError) if subject == "Refused" else None)
    refused = refused_mail(world, 3, 1)
    world.send(4 * 24, every=HOUR)
    world.start()
    world.run(4 * DAY)
    assert states(refused) == {"failed": 3}
