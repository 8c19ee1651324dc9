"""The exceptions that store operations raise, so that callers need not import redis-py."""

import ssl

from redis.exceptions import AuthenticationError as RedisAuthenticationError
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import OutOfMemoryError as RedisOutOfMemoryError
from redis.exceptions import ReadOnlyError as RedisReadOnlyError
from redis.exceptions import RedisError
from redis.exceptions import TimeoutError as RedisTimeoutError

__all__ = [
    "RedisAuthenticationError",
    "RedisConnectionError",
    "RedisError",
    "RedisOutOfMemoryError",
    "RedisReadOnlyError",
    "RedisTimeoutError",
    "ReplicationError",
    "describe_connection_error",
]


class ReplicationError(RedisConnectionError):
    """The primary applied a write that a failover could still lose. Like a lost response, it is retried."""


def describe_connection_error(error: RedisError) -> str:
    """Return the cause of a failed connection without Redis's address, so that clients may see it."""
    if isinstance(error, ReplicationError):
        return "Redis's replicas did not confirm the write, so it may or may not last. Repeat the request."
    if isinstance(error.__context__, ssl.SSLCertVerificationError):
        return (
            "Redis's TLS certificate is untrusted, expired or for another host. "
            "To trust a private CA, add ?ssl_ca_certs=PATH to UME_REDIS_URL."
        )
    if isinstance(error.__context__, ssl.SSLError):
        return "The TLS connection to Redis failed. Check the scheme and the port in UME_REDIS_URL."
    return "Redis is unreachable or still loading. Try again shortly."
