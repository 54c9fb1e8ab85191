"""What each mail of a run is. All of it follows from the seed and the mail's number, so no process keeps a list."""

import random
from functools import lru_cache
from typing import NamedTuple

from tests.chaos.trial import BODY_SECRET

BLOCK = 100
TENANTS = tuple(f"tenant-{number}" for number in range(8))
WITH_OWN_RELAY = TENANTS[:3]
UNKNOWN = "nobody"

_WAYS = ("send", "send", "send_many", "send_many", "campaign", "campaign", "smtp", "smtp", "http", "http_batch")
_BLOCKS_FOR_A_LEAVER = 4
_PEOPLE = 50_000


class Block(NamedTuple):
    """A hundred mails that are sent in one way, with the same options."""

    way: str
    tenant: str | None
    topic: str | None
    priority: str
    leavers: tuple[int | None, ...]
    """Whom its first mails go to. The very first may be to a new one, who leaves once that mail has come."""
    reason: str
    """With which that one is then suppressed."""

    @property
    def obeys_opt_outs(self):
        return self.way == "campaign" or self.topic is not None


class Mails:
    def __init__(self, seed):
        self._seed = seed
        self.block = lru_cache(4096)(self._block)

    def block_of(self, number):
        return self.block(number // BLOCK)

    def leaver(self, number):
        """The number of the person who gets this mail, if it is one who leaves."""
        leavers = self.block_of(number).leavers
        return leavers[number % BLOCK] if number % BLOCK < len(leavers) else None

    def recipient(self, number):
        if (leaver := self.leaver(number)) is not None:
            return f"leaver-{leaver}@example.org"
        return f"{UNKNOWN}-{number}@example.org" if is_to_nobody(number) else f"person-{number % _PEOPLE}@example.org"

    def is_in_scope(self, number):
        """Whether its recipient's leaving stops this mail, by the table in docs/events.md."""
        if (leaver := self.leaver(number)) is None:
            return False
        mail, cause = self.block_of(number), self.block(leaver * _BLOCKS_FOR_A_LEAVER)
        if cause.tenant not in (None, mail.tenant):
            return False
        if cause.reason == "unsubscribed" and cause.topic not in (None, mail.topic):
            return False
        return cause.reason == "manual" or mail.obeys_opt_outs

    def is_sure_to_end(self, number):
        """Whether no campaign can leave it out. The mail that makes a person leave is queued before they do."""
        return number % BLOCK == 0 or not self.is_in_scope(number)

    def _block(self, index):
        turn, place = divmod(index, len(_WAYS))
        way = random.Random(f"{self._seed} ways {turn}").sample(_WAYS, len(_WAYS))[place]
        dice = random.Random(f"{self._seed} block {index}")
        tenant = dice.choice(TENANTS) if dice.random() < 0.5 else None
        topic = dice.choice(["Digest", "Offers"]) if dice.random() < 0.3 else None
        priority = "low" if way == "campaign" else dice.choices(["high", "normal", "low"], [1, 4, 1])[0]
        newest, since = divmod(index, _BLOCKS_FOR_A_LEAVER)
        earlier = {newest - 1, newest - 4, dice.randrange(newest) if newest else -1}  # Some race with the leaving.
        leavers = (None if since else newest, *sorted(each for each in earlier if each >= 0))
        has_link = way == "campaign" or topic
        reason = "unsubscribed" if has_link else dice.choice(["manual", "manual", "complained", "bounced"])
        return Block(way, tenant, topic, priority, leavers, reason)


def numbers_of(index):
    return range(index * BLOCK, (index + 1) * BLOCK)


def is_to_nobody(number):
    """The mail server refuses its address, so it rightly fails."""
    return number % 1000 == 550


def is_reported_delivered(number):
    return number % 5 == 4


def text(number):
    return f"Code {number} {BODY_SECRET}"


def attachment(number):
    """One in each block is too large for a queue message or a row."""
    return random.Random(number).randbytes(70_000) if number % BLOCK == BLOCK - 1 else None
