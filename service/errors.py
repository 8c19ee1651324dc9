"""Errors that are reported to the caller. Each message says what to change."""

from collections.abc import Iterator
from contextlib import contextmanager


class ServiceError(Exception):
    """An error whose message is safe to return to the caller."""


class InvalidInputError(ServiceError):
    """The request is well-formed but invalid."""


class NoObjectError(InvalidInputError):
    """An example shows nothing that could be recognised."""


class UnsupportedFormatError(ServiceError):
    """The bytes are not in a supported format."""


class TooLargeError(ServiceError):
    """A configured limit is exceeded."""


class NotFoundError(ServiceError):
    """The named resource does not exist."""


class ConflictError(ServiceError):
    """The request conflicts with the stored state."""


class UnavailableError(ServiceError):
    """The request may succeed later."""


@contextmanager
def prefix_errors(part: str) -> Iterator[None]:
    """Prefix the message of any `ServiceError` with `part`, the name of the request field."""
    try:
        yield
    except ServiceError as error:
        raise type(error)(f"`{part}`: {error}") from error
