"""An attribute that is worked out when first read."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")


class lazy(Generic[T]):
    """Python 3.11's `cached_property` locks the whole class, and a child forked meanwhile waits for that for ever."""

    def __init__(self, method: Callable[[Any], T]) -> None:
        self._method = method

    def __get__(self, instance: object, owner: type) -> T:
        if instance is None:
            return cast("T", self)
        return cast("T", vars(instance).setdefault(self._method.__name__, self._method(instance)))
