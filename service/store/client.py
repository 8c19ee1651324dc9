"""The client of a single primary, and the interface that the clients of all topologies share."""

from collections.abc import Iterable, Sequence
from typing import Any

from redis import ConnectionPool, Redis

from service.store.scripts import RedisArgument

# redis-py's commands and the methods below. Its annotations do not distinguish bytes from str.
type RedisClient = Any


class PrimaryClient(Redis):
    is_sharded = False

    def get_pool(self, key: str) -> ConnectionPool:
        """Return the connection pool of the primary that is believed to hold `key`."""
        return self.connection_pool

    def list_primaries(self) -> Sequence[Redis]:
        return [self]

    def list_nodes(self) -> Sequence[Redis]:
        """Return the primaries and those of their replicas that the topology makes known."""
        return [self]

    def read_pipelined(self, commands: Iterable[tuple[RedisArgument, ...]]) -> list[Any]:
        """Run read `commands`, whose keys may be in any hash slots, and return their responses."""
        with self.pipeline(transaction=False) as pipeline:
            for command in commands:
                pipeline.execute_command(*command)  # type: ignore[no-untyped-call]
            return list(pipeline.execute())
