"""Waiting for a condition, which is quicker and steadier than sleeping."""

import time


def wait_until(condition, timeout=20, interval=0.02, what=None):
    """Return the first true value that `condition()` gives, or raise `AssertionError` after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(
                f"waited {timeout} s in vain for {what or getattr(condition, '__qualname__', condition)}"
            )
        time.sleep(interval)
    return value
