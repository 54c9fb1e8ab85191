"""Keeping a thread alive through a fault that nobody foresaw."""

import logging
import threading
import time
import traceback
from collections.abc import Callable

logger = logging.getLogger("cloudmail")

_PAUSE = 0.5


def supervise(work: Callable[[], None]) -> None:
    """Run `work` until it returns without an error."""
    while not survive(work):
        time.sleep(_PAUSE)


def survive(work: Callable[[], None]) -> bool:
    """Run `work` once. False if it raised, which is logged."""
    try:
        work()
    except BaseException as error:
        log_unexpected(error)
        return False
    return True


def log_unexpected(error: BaseException) -> None:
    """Log where the error came from. Its text is left out: it is not ours, and may quote a mail or a secret."""
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    where = " < ".join(f"{frame.filename}:{frame.lineno}" for frame in reversed(frames))
    thread = threading.current_thread().name
    logger.error("%s met an unexpected %s, and carries on: %s", thread, type(error).__name__, where)
