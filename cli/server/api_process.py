"""One API process, serving a socket that the launcher has opened."""

import gc
import os
import select
import socket
import sys
import threading

import uvicorn

# A query takes the GIL back hundreds of times, and each time may wait this long for an enrolment.
GIL_SWITCH_SECONDS = 0.0002


class ReadyNotifyingServer(uvicorn.Server):
    """Writes a byte to a pipe once it takes requests."""

    def __init__(self, config: uvicorn.Config, ready_pipe: int) -> None:
        super().__init__(config)
        self._ready_pipe = ready_pipe

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            os.write(self._ready_pipe, b".")
            threading.Thread(target=load_kernels).start()


def load_kernels() -> None:
    """Load the compiled kernels from disk while the first client is still connecting."""
    from cli.server import warm_up

    warm_up.load_common_kernels()
    gc.freeze()


def load_app() -> uvicorn.Config:
    from api import metrics
    from api.app import create_app
    from cli.server import warm_up
    from service.settings import load_settings

    app = create_app()
    # Open both metrics files now, so that no request depends on their directory.
    metrics.get_request_histogram("GET", "/healthz", 200)
    metrics.get_verdict_counter(None)
    if not warm_up.is_compiled():
        gc.enable()  # compilation creates many reference cycles
        warm_up.compile_all_kernels()
        gc.collect()
    return uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",  # the launcher reports readiness
        access_log=False,
        server_header=False,
        proxy_headers=False,
        http="api.protocol:Protocol",
        ws="none",
        timeout_keep_alive=75,  # longer than proxies and clients keep an idle connection
        timeout_graceful_shutdown=load_settings().shutdown_seconds,
    )


def serve_api(listener: int, ready_pipe: int, start_pipe: int) -> None:
    """Connections stay queued until the launcher closes `start_pipe`, once its Redis has loaded its data."""
    # Start-up objects are permanent: scanning them would slow the start and later stall requests.
    gc.disable()
    config = load_app()
    gc.freeze()
    gc.enable()
    if not select.select([start_pipe], [], [], 0)[0]:
        load_kernels()
        os.read(start_pipe, 1)
    sys.setswitchinterval(GIL_SWITCH_SECONDS)
    ReadyNotifyingServer(config, ready_pipe).run([socket.socket(fileno=listener)])


if __name__ == "__main__":
    serve_api(*map(int, sys.argv[1:]))
