"""Redirects a path with a trailing slash to the path without it."""

from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send


class TrailingSlashMiddleware:
    """Unlike Starlette's redirect, the Location is relative, so it keeps a proxy's scheme and path prefix."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        raw_path: bytes = scope.get("raw_path", b"")
        path = raw_path.rstrip(b"/")
        if not path or path == raw_path:
            return await self._app(scope, receive, send)
        location = b"../" * (len(raw_path) - len(path)) + path.rpartition(b"/")[2]
        if scope["query_string"]:
            location += b"?" + scope["query_string"]
        return await RedirectResponse(location.decode(errors="replace"))(scope, receive, send)
