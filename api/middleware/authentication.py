"""API key authentication or, without keys, restriction to loopback clients and same-origin pages."""

import hashlib
import re
from functools import lru_cache
from typing import Literal

from starlette.types import ASGIApp, Receive, Scope, Send

from api.errors import build_problem_response
from service.problems import build_problem
from service.settings import Settings, is_loopback
from ume_client.schemas.common import Problem

Access = Literal["write", "classify", "none"]

_PROTECTED_PATH = re.compile(r"/v1/(?!info$)|/metrics")
_QUERY_PATH = re.compile(r"/v1/(verify|subspaces|collections/[^/]+/(classify|detect)(/batch)?)")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9.]+))(?::[0-9]+)?")


def get_required_access(method: str, path: str) -> Access:
    if not _PROTECTED_PATH.match(path):
        return "none"
    return "classify" if path == "/metrics" or (method == "POST" and _QUERY_PATH.fullmatch(path)) else "write"


class AuthenticationMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        # "*" matches no Origin header here: without a key it would let every site write.
        self._allowed_origins = {origin.encode() for origin in settings.allowed_origins} - {b"*"}
        self._keys: dict[bytes, Access] = {}
        for key in settings.classify_keys:
            self._keys[_hash_key(key.get_secret_value().encode())] = "classify"
        for key in settings.api_keys:
            self._keys[_hash_key(key.get_secret_value().encode())] = "write"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (rejection := self._check_access(scope)):
            challenge = {"WWW-Authenticate": "Bearer"} if rejection.status == 401 else None
            await build_problem_response(rejection, challenge)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _check_access(self, scope: Scope) -> Problem | None:
        headers = dict(scope["headers"])
        if not self._keys:
            scope["access"] = "write"
            client = scope["client"][0] if scope.get("client") else None
            origin = None if headers.get(b"origin") in self._allowed_origins else headers.get(b"origin")
            return _check_local_request(client, headers.get(b"host", b"localhost"), origin)
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        key = token.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")
        access = scope["access"] = self._keys.get(_hash_key(key), "none")
        if access == "write" or get_required_access(scope["method"], scope["path"]) in ("none", access):
            return None
        if access == "classify":
            return build_problem(403, "forbidden", "This key may only classify. Use a read-write key.")
        detail = "The API key is wrong." if key else "Send an API key, as `Authorization: Bearer KEY`."
        return build_problem(401, "unauthorized", detail)


def _hash_key(key: bytes) -> bytes:
    """Keys are looked up by digest to prevent timing attacks."""
    return hashlib.sha256(key).digest()


@lru_cache(maxsize=64)
def _check_local_request(client: str | None, host: bytes, origin: bytes | None) -> Problem | None:
    """Reject remote clients, DNS rebinding and cross-site requests: a page cannot forge Host or Origin."""
    host_match = _HOST.fullmatch(host.decode("latin-1").lower())
    if not (host_match and is_loopback(host_match[1] or host_match[2])) or (
        client and not is_loopback(client)
    ):
        detail = "Without an API key the service is localhost-only. Set UME_API_KEYS for remote access."
        return build_problem(403, "forbidden", detail)
    if origin not in (None, b"http://" + host, b"https://" + host):
        detail = "Without an API key, a cross-origin request needs its origin listed in UME_ALLOWED_ORIGINS."
        return build_problem(403, "forbidden", detail)
    return None
