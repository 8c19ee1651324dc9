"""Whether this process is answering queries, in which case bulk work holds the GIL and Redis more briefly."""

import math
import time

THROTTLE_SECONDS = 1.0  # after a query arrives

_last_query_time = -math.inf


def record_query() -> None:
    global _last_query_time
    _last_query_time = time.monotonic()


def is_throttled() -> bool:
    return time.monotonic() - _last_query_time < THROTTLE_SECONDS
