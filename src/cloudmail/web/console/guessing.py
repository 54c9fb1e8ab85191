"""Slowing down the guessing of a password.

It is the check that waits, not the answer to a wrong one: a guesser would take a late answer for a no, and not wait.
"""

import ipaddress
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

LONGEST_DELAY = 5

_FIRST_DELAY = 0.25
_FORGOTTEN_AFTER = 15 * 60
_MOST_CLIENTS = 64
"""Any further ones count as a single client, which bounds both the memory and the guesses a second."""
_MOST_WAITING_FOR_ONE = 4
_MOST_WAITING = 16
"""Each takes one of the server's threads."""


@dataclass
class _Client:
    delay: float = 0
    next_check_at: float = -math.inf
    waiting: deque[object] = field(default_factory=deque)


class Turns:
    """Checks a client's passwords in the order that they came, and pauses longer after each wrong one."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        """Guards `_clients`, which has only those who have given a wrong password."""
        self._clients: dict[str | None, _Client] = {}

    def check(self, address: str, is_right: Callable[[], bool]) -> bool | None:
        """Call `is_right` in the client's turn. None if too many wait already, and then it is not called."""
        with self._changed:
            key = self._key(address)
            client = self._clients.get(key) or _Client()
            if client.waiting or client.next_check_at > time.monotonic():
                all_waiting = sum(len(each.waiting) for each in self._clients.values())
                if len(client.waiting) >= _MOST_WAITING_FOR_ONE or all_waiting >= _MOST_WAITING:
                    return None
                self._wait_for_turn(client)
            if is_right():  # That forgives nothing, since a guesser may share the address.
                return True
            client.delay = min(max(2 * client.delay, _FIRST_DELAY), LONGEST_DELAY)
            client.next_check_at = time.monotonic() + client.delay
            self._clients[key] = client
            return False

    def _key(self, address: str) -> str | None:
        """Forget the clients that have been quiet, and give the key for this one."""
        long_ago = time.monotonic() - _FORGOTTEN_AFTER
        self._clients = {key: each for key, each in self._clients.items() if each.next_check_at > long_ago}
        network = _network_of(address)
        return network if network in self._clients or len(self._clients) < _MOST_CLIENTS else None

    def _wait_for_turn(self, client: _Client) -> None:
        client.waiting.append(ticket := object())
        self._changed.wait_for(lambda: client.waiting[0] is ticket)
        while (left := client.next_check_at - time.monotonic()) > 0:
            self._changed.wait(left)
        client.waiting.popleft()
        self._changed.notify_all()


def _network_of(address: str) -> str:
    """One IPv6 client has a whole /64 to choose from."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or parsed.packed[:8].hex())
