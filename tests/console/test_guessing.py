"""Wrong passwords at a console that runs alone."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from werkzeug import Response
from werkzeug.test import Client

from cloudmail.web.console.login import behind_password
from tests.console.test_access import console
from tests.support.waiting import wait_until


@pytest.fixture
def ask():
    """Calls the app in this process, as if from that address, and gives the status."""
    app = behind_password(Response("in"), "right")

    def ask(password, address="192.0.2.1"):
        return Client(app).get(auth=("kim", password), environ_base={"REMOTE_ADDR": address}).status_code

    return ask


def test_each_wrong_password_makes_the_next_wait_longer_and_the_right_one_still_gets_in(ask):
    began_at, ends = time.monotonic(), []
    for password, status in [("a", 401), ("b", 401), ("c", 401), ("right", 200)]:
        assert ask(password) == status
        ends.append(time.monotonic() - began_at)
    assert [end >= least for end, least in zip(ends, [0, 0.25, 0.75, 1.75], strict=True)] == [True] * 4


@pytest.mark.parametrize("address", ["192.0.2.1", "2001:db8::{}"])
def test_parallel_guesses_take_turns_and_the_rest_are_not_looked_at(ask, address):
    began_at = time.monotonic()
    with ThreadPoolExecutor(30) as pool:
        statuses = Counter(pool.map(lambda number: ask("wrong", address.format(number)), range(30)))
    assert set(statuses) == {401, 429}
    assert time.monotonic() - began_at >= sum(min(0.25 * 2**number, 5) for number in range(statuses[401] - 1))


def test_guesses_from_ever_new_addresses_come_to_share_one_turn(ask):
    for number in range(64):
        assert ask("wrong", f"198.51.100.{number}") == 401
    began_at = time.monotonic()
    assert [ask("wrong", f"203.0.113.{number}") for number in range(3)] == [401] * 3
    assert (ask("right", "203.0.113.9"), time.monotonic() - began_at >= 1.75) == (200, True)


def test_parallel_requests_with_the_right_password_all_get_in(ask):
    with ThreadPoolExecutor(30) as pool:
        assert set(pool.map(ask, ["right"] * 300)) == {200}


def test_a_browser_that_has_logged_in_works_on_while_its_address_guesses(rig, monkeypatch):
    monkeypatch.setenv("CLOUDMAIL_CONSOLE_PASSWORD", "right")
    with console(rig) as (link, web, _), httpx.Client(timeout=60) as guesser, ThreadPoolExecutor(60) as pool:
        assert web.client.get("/", auth=("kim", "right")).status_code == 200
        guesses = [pool.submit(guesser.get, link, auth=("kim", "wrong")) for _ in range(60)]
        wait_until(lambda: sum(guess.done() for guess in guesses) >= 56)
        assert [web.client.get("/", auth=("kim", each)).status_code for each in ("right", "no")] == [200, 401]
        assert not all(guess.done() for guess in guesses)
        refused = next(guess.result() for guess in guesses if guess.result().status_code == 429)
        assert (refused.headers["Retry-After"], guesser.cookies) == ("5", httpx.Cookies())
