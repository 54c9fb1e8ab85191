"""The one signal that tells a dispatcher's threads to stop."""

import threading


class Shutdown:
    """Once it has begun, no more mail starts. Once it is over, even the work under way is left."""

    def __init__(self) -> None:
        self._begun = threading.Event()
        self._over = threading.Event()

    @property
    def has_begun(self) -> bool:
        return self._begun.is_set()

    @property
    def is_over(self) -> bool:
        return self._over.is_set()

    def begin(self) -> None:
        self._begun.set()

    def end(self) -> None:
        self._begun.set()
        self._over.set()

    def begins_within(self, seconds: float) -> bool:
        return self._begun.wait(seconds)

    def ends_within(self, seconds: float) -> bool:
        return self._over.wait(seconds)
