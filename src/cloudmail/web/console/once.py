"""Doing what a form asks once, however often it is posted."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")

_REMEMBERED = 2000


class Once(Generic[T]):
    """Remembers the latest results of one process. The actions guard against a repeat in another by themselves."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._results: OrderedDict[Hashable, Future[T]] = OrderedDict()

    def run(self, key: Hashable, work: Callable[[], T]) -> tuple[T, bool]:
        """Return the result, and whether this call did the work. Work that raised may be tried again."""
        mine: Future[T] = Future()
        with self._lock:
            result = self._results.setdefault(key, mine)
            while len(self._results) > _REMEMBERED:
                self._results.popitem(last=False)
        if result is mine:
            try:
                mine.set_result(work())
            except Exception as error:
                with self._lock:
                    self._results.pop(key, None)
                mine.set_exception(error)
        return result.result(), result is mine
