"""Builds the client for the topology that `UME_REDIS_URL` names."""

from redis import BlockingConnectionPool, Connection
from redis.connection import parse_url

from service.settings import SettingsError, WorkerSettings, parse_redis_url
from service.store.client import PrimaryClient, RedisClient
from service.store.cluster_client import ClusterClient
from service.store.failover import build_connection_class
from service.store.sentinel_client import connect_sentinel

_MAX_CONNECTIONS = 100
_MAX_NONBLOCKING_CONNECTIONS = 10_000  # these pools fail when full, so only the thread count limits them


def connect_redis(settings: WorkerSettings) -> RedisClient:
    """Return a client that connects lazily, fails fast during an outage and never repeats a transaction."""
    if settings.redis_url is None:
        raise SettingsError("Set UME_REDIS_URL, or start the service with `ume serve`, which runs a Redis.")
    location, timeout = parse_redis_url(settings.redis_url.get_secret_value()), settings.redis_timeout
    options = {"protocol": 2, "socket_timeout": timeout, "socket_connect_timeout": timeout}
    url_options = parse_url(location.node_url)  # type: ignore[no-untyped-call]
    if location.topology == "single":
        pool_options = {"max_connections": _MAX_CONNECTIONS, "timeout": timeout, **options, **url_options}
        transport = pool_options.get("connection_class", Connection)
        pool_options["connection_class"] = build_connection_class(transport)
        return PrimaryClient.from_pool(BlockingConnectionPool(**pool_options))  # type: ignore[no-untyped-call]
    node_options = {"max_connections": _MAX_NONBLOCKING_CONNECTIONS, **options, **url_options}
    if location.topology == "sentinel":
        return connect_sentinel(location.addresses, location.service_name, node_options)
    return ClusterClient(location.addresses, node_options)
