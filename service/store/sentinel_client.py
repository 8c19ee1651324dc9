"""The client of a primary that Sentinel manages."""

from collections.abc import Sequence
from itertools import batched
from typing import Any

from redis import Connection, ConnectionPool, Redis
from redis.sentinel import Sentinel, SentinelManagedConnection, SentinelManagedSSLConnection

from service.store.client import PrimaryClient
from service.store.errors import ReplicationError
from service.store.failover import build_connection_class
from service.store.replication import ReplicatingConnection


def _read_replica_liveness(manager: Any, service_name: str) -> dict[tuple[str, int], bool]:
    """By address. `discover_slaves` hides errors, and sends SENTINEL SLAVES, which Redis 7.0.0 lacks."""
    manager.discover_master(service_name)  # moves a responsive Sentinel to the front
    rows = manager.sentinels[0].execute_command("SENTINEL", "REPLICAS", service_name)
    replicas = [dict(batched(map(bytes.decode, row), 2, strict=True)) for row in rows]
    return {(each["ip"], int(each["port"])): "s_down" not in each["flags"] for each in replicas}


class _SentinelConnection(ReplicatingConnection):
    is_supervised = True
    connection_pool: Any
    host: str
    port: int

    def count_known_replicas(self) -> int:
        """A replaced primary accepts writes until Sentinel demotes it, so Sentinel must vouch for it."""
        manager, name = self.connection_pool.sentinel_manager, self.connection_pool.service_name
        liveness = _read_replica_liveness(manager, name).values()
        if not all(liveness):  # a Sentinel that is cut off with the primary must not excuse its replicas
            manager.sentinels[0].execute_command("SENTINEL", "CKQUORUM", name)
        # Read second, so that `liveness` is known to precede any failover.
        primary = manager.sentinels[0].sentinel_masters()[name]
        if (primary["ip"], primary["port"]) != (self.host, self.port):
            raise ReplicationError("Sentinel has replaced the primary that received a write.")
        return sum(liveness)


class SentinelClient(PrimaryClient):
    sentinel: Any
    service_name: str
    node_options: dict[str, Any]

    def list_nodes(self) -> Sequence[Redis]:
        return [self] + [
            Redis.from_pool(ConnectionPool(host=host, port=port, **self.node_options))
            for (host, port), is_live in _read_replica_liveness(self.sentinel, self.service_name).items()
            if is_live
        ]

    def close(self) -> None:
        super().close()
        self.sentinel.close()


def connect_sentinel(
    addresses: Sequence[tuple[str, int]], service_name: str, options: dict[str, Any]
) -> SentinelClient:
    """`options` are those of the data nodes, with `sentinel_username` and `sentinel_password` if required."""
    uses_tls = options.get("connection_class", Connection) is not Connection
    sentinel_options = {
        **{name: value for name, value in options.items() if name.startswith(("socket_", "ssl_"))},
        **{name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")},
        "ssl": uses_tls,
        "protocol": options["protocol"],
    }
    sentinel: Any = Sentinel(addresses, sentinel_kwargs=sentinel_options)
    transport = SentinelManagedSSLConnection if uses_tls else SentinelManagedConnection
    pool_options = options | {"connection_class": build_connection_class(transport, _SentinelConnection)}
    client: SentinelClient = sentinel.master_for(service_name, SentinelClient, **pool_options)
    client.sentinel, client.service_name, client.node_options = sentinel, service_name, options
    return client
