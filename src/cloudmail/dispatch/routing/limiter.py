"""This worker's share of a relay's rate and quota, which it takes from the store in small blocks."""

import math
import secrets
import threading
from bisect import insort
from collections import Counter, deque

from msgspec import Struct, structs

from cloudmail.features import documents
from cloudmail.features.limits import HORIZON, Demand, Grant, Usage, key_of, reserve
from cloudmail.model.progress import MAX_COUNT
from cloudmail.providers.limits import Limits
from cloudmail.stores.base import Documents

_BLOCK_SECONDS = 0.5
"""A block has this many seconds of calls, and a call may start this much after its time."""
_BLOCKS_IN_A_QUOTA = 20
_ASK_AGAIN = 0.25
_RECHECK_QUOTA = 5.0


class Need(Struct, frozen=True):
    """What one relay call takes."""

    recipients: int
    is_low: bool


class Receipt(Struct, frozen=True):
    """The tokens of one call, for giving them back."""

    call_time: float | None = None
    leaves_at: int = 0


class Limiter:
    """Holds one relay's tokens. Without them nothing starts, so no outage of the store lifts a limit.

    It is thread-safe, and calls the store only in `sync`.
    """

    def __init__(self, name: str, limits: Limits) -> None:
        self.limits = limits
        self._name = name
        self._block = math.ceil((limits.rate or 0) * _BLOCK_SECONDS)
        self._lock = threading.Lock()
        self._usage = Usage()
        self._call_times: deque[float] = deque()
        self._grant = Grant()
        """With the recipients that are left of it."""
        self._unused: Counter[int] = Counter()
        self._asked: Need | None = None
        self._synced_at = -math.inf
        self._not_before = -math.inf

    @property
    def wants_tokens(self) -> bool:
        return self._asked is not None

    def used(self, now: float) -> int:
        """Return how much of the quota all workers have used, as far as this one knows."""
        with self._lock:
            return self._usage.used(now) - self._spare()

    def can_ever_take(self, need: Need) -> bool:
        return need.recipients <= self.limits.quota_for(is_low=need.is_low)

    def quota_wait(self, need: Need, now: float) -> float:
        """Return the seconds until the quota has room for the call."""
        if self.limits.quota is None:
            return 0
        if not self.can_ever_take(need):
            return math.inf
        with self._lock:
            if self._has_recipients(need, now):
                return 0
            most = self.limits.quota_for(is_low=need.is_low) - need.recipients + self._spare()
            return self._usage.falls_to(most, now) - now

    def wait(self, need: Need, now: float) -> float:
        """Return the seconds until the call may start. If tokens are lacking, the next `sync` asks for them."""
        with self._lock:
            while self._call_times and self._call_times[0] < now - _BLOCK_SECONDS:
                self._call_times.popleft()
            if not self._has_recipients(need, now) or (self.limits.rate and not self._call_times):
                self._asked = need
                return _ASK_AGAIN
            return max(self._call_times[0] - now, 0) if self.limits.rate else 0

    def recipients_left(self, need: Need) -> int:
        """Return how many a call like this may have now."""
        with self._lock:
            left = self._grant.low_recipients if need.is_low else self._grant.recipients
            return MAX_COUNT if self.limits.quota is None else left

    def take(self, need: Need) -> Receipt:
        """Use the tokens that `wait` has found."""
        with self._lock:
            call_time = None
            if self._call_times:
                call_time = self._call_times.popleft()
                if len(self._call_times) <= self._block // 2 and self._block > 1:
                    self._asked = self._asked or Need(0, need.is_low)
            grant = self._grant
            if self.limits.quota is not None:
                left, low_left = grant.recipients - need.recipients, max(grant.low_recipients - need.recipients, 0)
                self._grant = structs.replace(grant, recipients=left, low_recipients=low_left)
            return Receipt(call_time, grant.leaves_at)

    def refund(self, receipt: Receipt, recipients: int) -> None:
        """Note that these recipients cannot have got the mail."""
        if recipients and self.limits.quota is not None:
            with self._lock:
                self._unused[receipt.leaves_at] += recipients

    def refund_call(self, receipt: Receipt) -> None:
        """Let the next mail have the turn of a call that was not made."""
        if receipt.call_time is not None:
            with self._lock:
                insort(self._call_times, receipt.call_time)

    def is_sync_due(self, now: float) -> bool:
        """Tell whether tokens are wanted, some are to go back, or others may have freed a quota that was used up."""
        if self._not_before - now > 0:
            return False
        is_idle = now > self._grant.valid_until and self._spare() > 0
        is_stale = abs(now - self._synced_at) > _RECHECK_QUOTA
        return self.wants_tokens or is_idle or (is_stale and self.quota_wait(Need(1, is_low=True), now) > 0)

    def withdraw_quota(self) -> Counter[int]:
        """Take all unused recipients out, for `sync` to give back. If that fails they are wasted, which is safe."""
        with self._lock:
            unused = self._unused + Counter({self._grant.leaves_at: self._grant.recipients})
            self._unused, self._grant = Counter(), Grant()
            self._usage = structs.replace(self._usage, recipients=dict(Counter(self._usage.recipients) - unused))
            return unused

    def sync(self, store: Documents, waiting: list[Need], unused: Counter[int], now: float) -> None:
        """Give `unused` back, and take a block for the calls that wait."""
        with self._lock:
            asked, self._asked = self._asked, None
            demand = self._demand(asked, waiting) if asked else Demand()
            self._not_before = now + 1  # In case the store fails.
        write_id, grants = secrets.token_hex(4), []

        def change(stored: Usage | None) -> Usage:
            usage = structs.replace(stored or Usage(), relay=self._name)
            if self.limits.quota is not None:
                usage = structs.replace(usage, quota=self.limits.quota, window=self.limits.window)
            usage, grant = reserve(usage, self.limits, demand, unused, now, write_id)
            grants.append(grant)
            return usage

        usage = documents.update(store, key_of(self.limits), Usage, change)
        with self._lock:
            self._usage, self._grant, self._synced_at, self._not_before = usage, grants[-1], now, -math.inf
            self._call_times += grants[-1].call_times
            if self.limits.rate and demand.calls and not grants[-1].call_times:
                self._not_before = usage.last_call_at + 1 / self.limits.rate - HORIZON

    def _demand(self, asked: Need, waiting: list[Need]) -> Demand:
        calls = min(max(len(waiting) - len(self._call_times), 0), self._block)
        most = max((self.limits.quota or 0) // _BLOCKS_IN_A_QUOTA, asked.recipients)
        urgent, low = (sum(need.recipients for need in waiting if need.is_low is is_low) for is_low in (False, True))
        return Demand(calls, min(urgent, most), min(low, most))

    def _has_recipients(self, need: Need, now: float) -> bool:
        grant = self._grant
        left = grant.low_recipients if need.is_low else grant.recipients
        return self.limits.quota is None or (now <= grant.valid_until and left >= need.recipients)

    def _spare(self) -> int:
        return self._grant.recipients + self._unused.total()
