"""Polling with a timeout."""

import time


def wait_until(condition, timeout=60):
    """Return the first truthy result of `condition()`. Fail the test after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"condition still false after {timeout} s"
        time.sleep(0.01)
    return result
