"""Waiting for conditions instead of for guessed times."""

import time
from collections.abc import Callable

POLL_SECONDS = 0.025


def wait_for(
    what: str, holds: Callable[[], object], seconds: float = 30, poll_seconds: float = POLL_SECONDS
) -> float:
    """Polls until holds() is true, and returns how long that took. An OSError means "not yet"."""
    start = time.monotonic()
    while True:
        cause = None
        try:
            if holds():
                return time.monotonic() - start
        except OSError as error:
            cause = error
        if time.monotonic() - start > seconds:
            raise AssertionError(f"not within {seconds} s: {what}") from cause
        time.sleep(poll_seconds)


def holds_for(what: str, holds: Callable[[], object], seconds: float) -> None:
    """Fails if holds() is ever false during this time."""
    start = time.monotonic()
    while (elapsed := time.monotonic() - start) < seconds:
        if not holds():
            raise AssertionError(f"no longer so after {elapsed:.2f} s: {what}")
        time.sleep(POLL_SECONDS)
