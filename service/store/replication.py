"""Connections that hold a write's response until every replica that could be promoted has the write."""

import re
import time
from typing import Any

from redis.connection import AbstractConnection
from redis.exceptions import ResponseError

from service.store.errors import ReplicationError

_WAIT_MILLISECONDS = 100  # of one WAIT. Between them, a replica that has been marked down stops counting
_INFO_COMMAND = ("INFO", "replication")
_REPLICA_STATE_PATTERN = re.compile(rb"^slave\d+:.*state=(\w+)", re.MULTILINE)

# WAIT covers only this connection's writes. A retried request may write nothing, and yet rely on its
# unconfirmed first attempt, so this script moves the connection to the end of the replication stream.
_BARRIER_SCRIPT = "#!lua flags=allow-oom\nredis.call('SET', KEYS[1], 1) redis.call('DEL', KEYS[1])"


class ReplicatingConnection(AbstractConnection):
    """Confirms each command that has the option `barrier_key`, an unused key in the command's hash slot.

    WAIT must follow the write on the same socket, and only the connection knows which one that is.
    """

    is_supervised = False  # whether `count_known_replicas` has a failover mechanism to ask
    _barrier_key: str | None = None

    def count_known_replicas(self) -> int:
        """Return how many live replicas the failover mechanism lists, whether or not they are connected."""
        return 0

    def send_command(self, *arguments: Any, barrier_key: str | None = None, **options: Any) -> None:
        if barrier_key is None:
            super().send_command(*arguments, **options)  # type: ignore[no-untyped-call]
        else:  # pipelined, so that a primary without replicas costs no further round trip
            self.send_packed_command(self._pack(arguments, _INFO_COMMAND))  # type: ignore[no-untyped-call]
        self._barrier_key = barrier_key

    def disconnect(self, *arguments: Any, **options: Any) -> None:
        self._barrier_key = None
        super().disconnect(*arguments, **options)  # type: ignore[no-untyped-call]

    def read_response(self, *arguments: Any, **options: Any) -> Any:
        barrier_key, self._barrier_key = self._barrier_key, None
        if barrier_key is None:
            return super().read_response(*arguments, **options)
        try:
            response = super().read_response(*arguments, **options)
        except ResponseError:
            self._read_replica_states()  # the pipelined response
            raise
        try:
            self._wait_for_replicas(barrier_key)
        except ResponseError as error:  # must not reach the cluster client, which would repeat the write
            self.disconnect()
            raise ReplicationError(f"Redis did not confirm the replication of a write: {error}") from error
        return response

    def request(self, *command: str | int) -> Any:
        """Run `command` on the socket of the write that is being confirmed."""
        super().send_packed_command(self._pack(command))  # type: ignore[no-untyped-call]
        return super().read_response()

    def _wait_for_replicas(self, barrier_key: str) -> None:
        if not (required_count := self._count_required_replicas()):
            return
        timeout = float(self.socket_timeout or 0)
        deadline = time.monotonic() + timeout
        self.request("EVAL", _BARRIER_SCRIPT, 1, barrier_key)
        while (confirmed_count := self.request("WAIT", required_count, _WAIT_MILLISECONDS)) < required_count:
            if time.monotonic() > deadline:
                raise ReplicationError(
                    f"{confirmed_count} of {required_count} replicas confirmed a write within {timeout:g} s."
                )
            if self.is_supervised:  # otherwise, a replica that has disconnected may have been promoted
                super().send_packed_command(self._pack(_INFO_COMMAND))  # type: ignore[no-untyped-call]
                required_count = self._count_required_replicas()

    def _count_required_replicas(self) -> int:
        """Read the response to `_INFO_COMMAND`, which must be pending."""
        states = self._read_replica_states()
        online_count = states.count(b"online")
        # A replica in a full synchronisation acknowledges nothing until that ends.
        return max(online_count, self.count_known_replicas() - (len(states) - online_count))

    def _read_replica_states(self) -> list[bytes]:
        try:
            return _REPLICA_STATE_PATTERN.findall(super().read_response())
        except ResponseError:  # a hosted Redis may forbid INFO, which `HealthChecker` reports
            return []

    def _pack(self, *commands: tuple[Any, ...]) -> list[bytes]:
        return [chunk for command in commands for chunk in self.pack_command(*command)]  # type: ignore[no-untyped-call]
