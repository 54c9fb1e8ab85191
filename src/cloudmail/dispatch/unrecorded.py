"""What this dispatcher knows of a mail and the store may not. It lasts across the dispatcher's stops and drains."""

import threading

from cloudmail.model.header import Header
from cloudmail.model.progress import Progress

_REMEMBERED = 10_000


class Unrecorded:
    """Keeps acceptances, and that this process has outlived handling a mail alone. It is thread-safe."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, float], Progress] = {}
        self._lock = threading.Lock()

    def remember(self, header: Header, progress: Progress) -> None:
        with self._lock:
            self._known[_key(header)] = _combined(progress, self._known.get(_key(header), progress))
            if len(self._known) > _REMEMBERED:
                del self._known[next(iter(self._known))]

    def forget(self, header: Header, stored: Progress) -> None:
        """A hung call may have come back with an acceptance while `stored` was being written. That one is kept."""
        with self._lock:
            if (known := self._known.get(_key(header))) and stored.with_accepted(known) == stored:
                del self._known[_key(header)]

    def added_to(self, header: Header) -> Header:
        known = self._known.get(_key(header))
        return header if known is None else header.with_progress(_combined(header.progress, known))


def _combined(progress: Progress, known: Progress) -> Progress:
    return progress.with_accepted(known).but(alone=min(progress.alone, known.alone))


def _key(header: Header) -> tuple[str, float]:
    """An id alone is not enough: an idempotency key can be used again once its record has been purged."""
    return header.id, header.created_at
