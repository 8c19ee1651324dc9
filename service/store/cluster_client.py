"""The client of a Redis Cluster: redis-py's, made lazy and with the errors of a single primary."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from redis import Connection, ConnectionPool, Redis
from redis.backoff import NoBackoff
from redis.cluster import PRIMARY, ClusterNode, RedisCluster
from redis.commands.core import CoreCommands
from redis.exceptions import ClusterDownError, ClusterError, RedisClusterException, TryAgainError
from redis.retry import Retry

from service.store.errors import RedisAuthenticationError, RedisConnectionError
from service.store.failover import build_connection_class
from service.store.replication import ReplicatingConnection
from service.store.scripts import RedisArgument

_MIGRATION_POLL_SECONDS = 0.05


class _ClusterConnection(ReplicatingConnection):
    is_supervised = True

    def count_known_replicas(self) -> int:
        """An isolated primary cannot mark a replica `fail`, which takes a majority, so it keeps waiting."""
        rows = [line.split() for line in self.request("CLUSTER", "NODES").decode().splitlines()]
        nodes = [(node_id, flags.split(","), primary_id) for node_id, _, flags, primary_id, *_ in rows]
        own_id, own_flags, _ = next(node for node in nodes if "myself" in node[1])
        if "master" not in own_flags:
            return 1  # demoted since the write, so WAIT fails
        return sum(primary_id == own_id and "fail" not in flags for _, flags, primary_id in nodes)


class _Cluster(RedisCluster):
    def get_node(self, host: Any = None, port: Any = None, node_name: Any = None) -> Any:
        """ASK may name a new primary, which is missing from CLUSTER SLOTS until it owns a slot."""
        return super().get_node(host, port, node_name) or ClusterNode(host, port, PRIMARY)  # type: ignore[no-untyped-call]


class ClusterClient(CoreCommands):
    """Has the methods of `PrimaryClient`. The keys of one command must share a hash slot."""

    is_sharded = True
    _event_dispatcher: Any = None  # `CoreCommands` declares it

    def __init__(self, addresses: Sequence[tuple[str, int]], options: dict[str, Any]) -> None:
        transport = options.get("connection_class", Connection)
        self._options = options | {"connection_class": build_connection_class(transport, _ClusterConnection)}
        self._addresses = list(addresses)
        self._cluster: Any = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._cluster:
            self._cluster.close()

    def execute_command(self, *arguments: Any, **options: Any) -> Any:
        return self._call(
            lambda cluster: cluster.execute_command(*arguments, **options),
            is_repeatable=not options.get("barrier_key"),
        )

    def get_pool(self, key: str) -> ConnectionPool:
        node = self._call(lambda cluster: cluster.get_redis_connection(cluster.get_node_from_key(key)))
        pool: ConnectionPool = node.connection_pool
        return pool

    def list_primaries(self) -> Sequence[Redis]:
        return self._discover_nodes(RedisCluster.get_primaries)

    def list_nodes(self) -> Sequence[Redis]:
        return self._discover_nodes(RedisCluster.get_nodes)

    def read_pipelined(self, commands: Iterable[tuple[RedisArgument, ...]]) -> list[Any]:
        queued = list(commands)

        def execute_pipeline(cluster: Any) -> list[Any]:
            with cluster.pipeline(transaction=False) as pipeline:
                for command in queued:
                    pipeline.execute_command(*command)
                return list(pipeline.execute())

        return self._call(execute_pipeline)

    def _discover_nodes(self, select_nodes: Callable[[Any], list[ClusterNode]]) -> list[Redis]:
        def discover(cluster: Any) -> list[Redis]:
            cluster.nodes_manager.initialize(self._addresses)
            return [cluster.get_redis_connection(node) for node in select_nodes(cluster)]

        return self._call(discover)

    def _call[Result](self, operation: Callable[[Any], Result], *, is_repeatable: bool = True) -> Result:
        """Run `operation`, waiting up to the socket timeout for a hash slot that is being migrated."""
        deadline = time.monotonic() + self._options["socket_timeout"]
        while True:
            try:
                return operation(self._cluster or self._connect())
            except RedisConnectionError:
                if not is_repeatable:
                    raise
                is_repeatable = False  # once: redis-py rereads the topology before the next command
            except (ClusterDownError, RedisClusterException) as error:
                if isinstance(error.__cause__, RedisAuthenticationError):
                    raise error.__cause__ from None
                with contextlib.suppress(RedisClusterException):
                    if self._cluster and not isinstance(error, ClusterDownError):
                        self._cluster.nodes_manager.initialize(self._addresses)
                raise RedisConnectionError(str(error)) from error
            except (ClusterError, TryAgainError) as error:  # only redirected, so nothing has run
                if time.monotonic() > deadline:
                    raise RedisConnectionError("The hash slot is still being migrated.") from error
                time.sleep(_MIGRATION_POLL_SECONDS)

    def _connect(self) -> Any:
        # Outside the lock, so that threads do not queue for one timeout each during an outage.
        cluster: Any = _Cluster(
            startup_nodes=[ClusterNode(*address) for address in self._addresses],  # type: ignore[no-untyped-call]
            retry=Retry(NoBackoff(), 0),  # a repeated write could be applied twice
            require_full_coverage=False,
            **self._options,
        )
        with self._lock:
            if self._cluster is None:
                self._cluster = cluster
            else:
                cluster.close()
        return self._cluster
