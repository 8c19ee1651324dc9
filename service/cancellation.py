"""Cooperative cancellation of the work of a request whose client has disconnected."""

import threading
from contextvars import ContextVar

cancellation_event: ContextVar[threading.Event | None] = ContextVar("cancellation_event", default=None)


class RequestCancelledError(Exception):
    """Not a `ServiceError`, so that a batch stops instead of recording it for one item."""


def raise_if_cancelled() -> None:
    """Call only where an exception leaves no shared state half updated."""
    if (event := cancellation_event.get()) and event.is_set():
        raise RequestCancelledError
