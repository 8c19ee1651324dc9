"""The size limit of JSON request bodies."""

import re

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api.uploads.body import receive_body

MAX_JSON_BYTES = 1 << 20
MAX_PATH_LIST_BYTES = 16 << 20  # the paths of a large directory tree
_JSON_JOB_PATH = re.compile(r"/v1/jobs(?!/[^/]+/queries/?$)")  # the exception is an upload of images


class JsonBodyMiddleware:
    """Limits the bodies that FastAPI parses, and treats them as JSON whatever their Content-Type."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (limit := _get_body_limit(scope.get("method"), scope.get("path", ""))) is None:
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"]) | {b"content-type": b"application/json"}
        scope["headers"] = list(headers.items())
        is_body_pending = True

        async def receive_whole_body() -> Message:
            nonlocal is_body_pending
            if not is_body_pending:
                return await receive()
            is_body_pending = False
            declared_length = int(headers.get(b"content-length", 0))
            with await receive_body(receive, declared_length, limit, limit) as body:
                body.seek(0)
                return {"type": "http.request", "body": body.read()}

        return await self._app(scope, receive_whole_body, send)


def _get_body_limit(method: str | None, path: str) -> int | None:
    """Return None for a route that takes no JSON, or that reads its own body."""
    if path == "/v1/labels":
        return MAX_PATH_LIST_BYTES
    return MAX_JSON_BYTES if method in ("PUT", "PATCH") or _JSON_JOB_PATH.match(path) else None
