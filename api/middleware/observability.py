"""Request ids, error responses, access logging and request metrics."""

import asyncio
import logging
import os
import re
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api import metrics
from api.errors import build_error_response
from service.logs import request_id, write_log_line

log = logging.getLogger(__name__)

_REQUEST_ID_PATTERN = re.compile(rb"[\w.:-]{1,128}")
_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}
_PROBE_PATHS = {"/healthz", "/readyz", "/metrics"}  # logged only when they fail


class ObservabilityMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 0
        client_request_id = dict(scope["headers"]).get(b"x-request-id")
        identifier = (
            client_request_id.decode()
            if client_request_id and _REQUEST_ID_PATTERN.fullmatch(client_request_id)
            else os.urandom(8).hex()
        )
        request_id.set(identifier)

        async def send_with_request_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", identifier.encode())]
            await send(message)

        try:
            await self._app(scope, receive, send_with_request_id)
        except (Exception, asyncio.CancelledError) as error:  # cancelled by the shutdown timeout
            if status:
                raise  # uvicorn logs it and closes the connection, so the client sees the truncation
            await build_error_response(error)(scope, receive, send_with_request_id)
        finally:
            _record_request(scope, status, time.perf_counter() - started)


def _record_request(scope: Scope, status: int, seconds: float) -> None:
    method, path = scope["method"], scope["path"]
    route = getattr(scope.get("route"), "path", "other")
    metrics.get_request_histogram(method if method in _METHODS else "other", route, status).observe(seconds)
    if (status != 200 or path not in _PROBE_PATHS) and log.isEnabledFor(logging.INFO):
        # No query and no headers: labels are users' data, and keys are secret.
        fields = {"method": method, "path": path[:200], "status": status, "ms": round(seconds * 1000, 2)}
        write_log_line("info", "api", "request", fields)
