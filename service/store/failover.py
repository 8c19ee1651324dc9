"""Connections that follow a failover."""

from dataclasses import dataclass
from typing import Any

from redis.connection import AbstractConnection
from redis.exceptions import ReadOnlyError, ResponseError

from service.store.errors import ReplicationError
from service.store.replication import ReplicatingConnection


@dataclass
class _FailoverCounter:
    count: int = 0


class _FailoverConnection(AbstractConnection):
    """Reconnects after any connection of its pool has received READONLY or an unconfirmed write.

    A failover moves the endpoint to the new primary, but open connections stay with the demoted one.
    """

    failovers: _FailoverCounter  # shared by the pool
    _handled_failover_count = 0

    def send_packed_command(self, command: Any, check_health: bool = True) -> None:
        if self._handled_failover_count != self.failovers.count:
            self._handled_failover_count = self.failovers.count
            self.disconnect()  # type: ignore[no-untyped-call]
        if self._sock is None:
            self.connect()  # type: ignore[no-untyped-call]  # unlike the implicit one, asks Sentinel for the address
        super().send_packed_command(command, check_health)  # type: ignore[no-untyped-call]

    def read_response(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().read_response(*arguments, **options)
        except ReplicationError:
            self.failovers.count += 1
            raise
        except ResponseError as error:
            # Redis 7.0.0 omits the READONLY code when it rejects a script.
            if not isinstance(error, ReadOnlyError) and "on readonly replica" not in str(error):
                raise
            self.failovers.count += 1
            raise ReadOnlyError(str(error)) from None

    def on_connect_check_health(self, check_health: bool = True) -> None:
        self._handled_failover_count = self.failovers.count
        super().on_connect_check_health(check_health)


def build_connection_class(transport: type, replicating: type = ReplicatingConnection) -> Any:
    """Return the connection class of one client. `transport` is TCP, TLS or a Unix socket."""
    # In this order, `replicating` never reconnects between a write and its confirmation.
    bases = (_FailoverConnection, replicating, transport)
    return type(transport.__name__, bases, {"failovers": _FailoverCounter()})
