"""What came of a posted form: told on the next page, and remembered so that a repeated form is acted on once."""

import threading
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct
from werkzeug.wrappers import Request, Response

_COOKIE = "cloudmail_notice"
_LONGEST = 1200
_REMEMBERED = 2000

T = TypeVar("T")


class Notice(Struct, frozen=True):
    text: str
    is_done: bool = True


def leave(request: Request, response: Response, notice: Notice) -> None:
    """Hand the notice to the next page in a cookie, since a link with it in could be forged."""
    short = Notice(notice.text.encode()[:_LONGEST].decode(errors="ignore"), notice.is_done)
    value = urlsafe_b64encode(msgspec.json.encode(short)).decode()
    response.set_cookie(_COOKIE, value, max_age=60, path=request.root_path or "/", httponly=True, samesite="Strict")


def waiting(request: Request) -> Notice | None:
    with suppress(KeyError, ValueError, msgspec.DecodeError):
        return msgspec.json.decode(urlsafe_b64decode(request.cookies[_COOKIE]), type=Notice)
    return None


def clear(request: Request, response: Response) -> None:
    response.delete_cookie(_COOKIE, path=request.root_path or "/")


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
