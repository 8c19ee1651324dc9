"""HTTP requests with retries, response validation and error mapping."""

import random
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from ume_client.errors import ERROR_BY_STATUS, ApiError, Unavailable, Unreachable, UnusableInput
from ume_client.files import open_atomically, sync_file
from ume_client.io_backends import IoBackend
from ume_client.schemas.common import Page, Problem

INITIAL_BACKOFF_SECONDS = 0.1
MAX_BACKOFF_SECONDS = 10.0
PAGE_SIZE = 100


class Transport:
    """Any request may be sent twice: the API's writes are idempotent."""

    def __init__(
        self, url: str, api_key: str, timeout: float, retries: int, backend_class: type[IoBackend]
    ) -> None:
        base_url = _parse_base_url(url)
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise UnusableInput("The API key contains non-ASCII or control characters. Copy it again.")
        self.url = str(base_url.copy_with(userinfo=b"")).rstrip("/")
        self._retries = retries
        # httpx sends the URL's `user:password@` as Basic authentication, which replaces a bearer token.
        key_header = {"X-API-Key": api_key} if base_url.userinfo else {"Authorization": f"Bearer {api_key}"}
        self.io = backend_class(
            base_url=base_url,
            headers=key_header if api_key else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 5)),
            trust_env=base_url.host not in ("127.0.0.1", "localhost", "::1"),  # no proxy can reach these
            verify=base_url.scheme == "https",  # plain HTTP need not load the CA bundle
        )

    async def request_model[Model: BaseModel](
        self, model: type[Model], method: str, path: str, **request: Any
    ) -> Model:
        response = await self.send(method, path, **request)
        try:
            return model.model_validate_json(response.content)
        except ValidationError as error:
            raise Unreachable(f"The server at {self.url} is not a UME service of this version.") from error

    async def iterate_pages[Model: Page](
        self, model: type[Model], path: str, **params: object
    ) -> AsyncIterator[Model]:
        cursor = None
        while True:
            page = await self.request_model(
                model, "GET", path, params=params | {"cursor": cursor, "limit": PAGE_SIZE}
            )
            yield page
            if not (cursor := page.next):
                return

    async def download(self, path: str, destination: Path) -> None:
        response = await self.send("GET", path, stream=True)
        try:
            with open_atomically(destination) as file:
                await self.io.copy_body(response, file)
                await self.io.run_blocking(sync_file, file)  # so that the sync on exit has nothing to write
        except httpx.RequestError as error:
            raise Unreachable(f"The download from {self.url} was interrupted ({error}).") from error
        finally:
            await self.io.close_response(response)

    async def send(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        stream: bool = False,
        **request: Any,
    ) -> httpx.Response:
        query = {name: value for name, value in (params or {}).items() if value is not None}
        attempt, may_have_executed = 0, False
        while True:
            backoff_seconds = min(INITIAL_BACKOFF_SECONDS * 2**attempt, MAX_BACKOFF_SECONDS)
            try:
                prepared = self.io.http.build_request(method, path, params=query, **request)
                response = await self.io.send(prepared, stream=stream)
                if response.is_success:
                    return response
                await self.io.read_body(response)
            except httpx.RequestError as error:
                if attempt >= self._retries:
                    raise Unreachable(
                        f"No response from {self.url} ({str(error) or type(error).__name__})."
                    ) from error
                may_have_executed |= not isinstance(error, httpx.ConnectError)
            else:
                if method == "DELETE" and response.status_code == httpx.codes.NOT_FOUND and may_have_executed:
                    return response  # an earlier attempt deleted it, and its response was lost
                api_error = self._build_error(response)
                if not isinstance(api_error, Unavailable) or attempt >= self._retries:
                    raise api_error
                may_have_executed = True
                backoff_seconds = max(backoff_seconds, _parse_retry_after(response))
            await self.io.sleep(backoff_seconds * random.uniform(1, 1.25))
            attempt += 1

    def _build_error(self, response: httpx.Response) -> ApiError:
        status, title = response.status_code, response.reason_phrase
        try:
            problem = Problem.model_validate_json(response.content)
        except ValidationError:  # a proxy's page, or another program on the port
            detail = f"{self.url} answered {status} {title}, and not as a UME service does."
            problem = Problem(type="about:blank", title=title, status=status, detail=detail, code="foreign")
        return ERROR_BY_STATUS.get(status, ApiError)(problem)


def quote_path_segment(text: str) -> str:
    """Percent-encode a name or an id as one path segment, rejecting path traversal."""
    if text in ("", ".", "..") or "/" in text:
        raise UnusableInput(f"{text!r} cannot be a name or an id.")
    return quote(text, safe="", errors="replace")


def _parse_base_url(url: str) -> httpx.URL:
    try:
        base_url = httpx.URL(url if "://" in url else f"http://{url}")
    except httpx.InvalidURL as error:
        raise UnusableInput(f"The service's address is not a URL ({error}).") from None
    if base_url.scheme not in ("http", "https") or not base_url.host:
        raise UnusableInput("The service's address must look like http://127.0.0.1:8000.")
    return base_url


def _parse_retry_after(response: httpx.Response) -> float:
    seconds = response.headers.get("Retry-After", "")
    return min(float(seconds), MAX_BACKOFF_SECONDS) if seconds.isdecimal() else 0
