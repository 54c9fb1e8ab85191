"""A view of time, which a simulation can replace."""

from typing import Protocol


class Clock(Protocol):
    """The module `time` is one."""

    def time(self) -> float:
        """Return seconds since the epoch, for whatever is stored or compared with another process."""

    def monotonic(self) -> float:
        """Return seconds that never step back, for waits within this process."""
