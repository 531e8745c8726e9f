"""Timeouts. SALLYPORT_TEST_SLOWDOWN stretches all of them, for emulated machines."""

import os
import time

SLOWDOWN = float(os.environ.get("SALLYPORT_TEST_SLOWDOWN", "1"))


def patience(seconds=30):
    return seconds * SLOWDOWN


def wait_until(condition, what="the condition", timeout=15):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + patience(timeout)
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what} after {patience(timeout):g} s")
        time.sleep(pause)
        pause = min(pause * 1.5, patience(0.05))
    return value
