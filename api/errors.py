"""Conversion of exceptions to RFC 9457 problem responses."""

import asyncio
import logging
from collections.abc import Mapping
from typing import NoReturn

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from api.executor import OverloadedError
from service.cancellation import RequestCancelledError
from service.errors import ServiceError
from service.logs import request_id
from service.problems import build_problem, convert_to_problem, format_validation_errors
from service.store.errors import (
    RedisAuthenticationError,
    RedisConnectionError,
    RedisError,
    RedisOutOfMemoryError,
    RedisTimeoutError,
    describe_connection_error,
)
from ume_client.schemas.common import Problem

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
CLIENT_CLOSED_REQUEST = 499

_ROUTING_DETAILS = {
    404: "There is no such route. /docs lists them.",
    405: "This route does not allow that method. The Allow header lists its methods.",
}
_CODES = {404: "not_found", 405: "method_not_allowed", 408: "timeout", 413: "too_large"}


def build_problem_response(document: Problem, headers: Mapping[str, str] | None = None) -> Response:
    response = Response(document.model_dump_json(), document.status, headers, MEDIA_TYPE)
    if document.status == 503:
        response.headers["Retry-After"] = "1"
    return response


def build_error_response(error: BaseException) -> Response:
    if isinstance(error, ClientDisconnect | RequestCancelledError):
        return Response(status_code=CLIENT_CLOSED_REQUEST)  # only logged: the connection is closed
    return build_problem_response(
        _convert_to_problem(error), error.headers if isinstance(error, HTTPException) else None
    )


async def reraise_error(request: Request, error: Exception) -> NoReturn:
    """Replace FastAPI's exception handlers, so that its errors also reach `build_error_response`."""
    if isinstance(error, HTTPException) and error.status_code == 405:  # FastAPI names only one route's method
        routes = [
            route for route in request.app.state.routes if route.path_regex.match(request.scope["path"])
        ]
        error.headers = {
            "Allow": ", ".join(sorted(method for route in routes for method in route.methods)) or "GET"
        }
    raise error


def _convert_to_problem(error: BaseException) -> Problem:
    match error:
        case OverloadedError():
            return build_problem(503, "overloaded", str(error))
        case asyncio.CancelledError():
            return build_problem(503, "unavailable", "The service is shutting down. Send the request again.")
        case MemoryError():
            return build_problem(503, "overloaded", "The service is out of memory. Retry the request.")
        case ServiceError():
            return convert_to_problem(error)
        case RequestValidationError():
            return build_problem(422, "invalid_input", format_validation_errors(error.errors()))
        case HTTPException(status_code=status):
            return build_problem(
                status, _CODES.get(status, "bad_request"), _ROUTING_DETAILS.get(status, error.detail)
            )
        case RedisError():
            return _convert_redis_error(error)
    log.error("A request failed", exc_info=error)
    detail = f"The service failed. Its log has the cause under the request id {request_id.get()}."
    return build_problem(500, "internal_error", detail)


def _convert_redis_error(error: RedisError) -> Problem:
    """Map a Redis error to a problem without its message, which may contain the server's address."""
    if isinstance(error, RedisOutOfMemoryError) or "maxmemory" in str(error):
        return build_problem(
            503, "storage_full", "Redis is full. Delete examples, or add memory or disk space."
        )
    if isinstance(error, RedisAuthenticationError):
        return build_problem(503, "unavailable", "Redis refuses the password in UME_REDIS_URL.")
    if isinstance(error, RedisConnectionError | RedisTimeoutError):
        return build_problem(503, "unavailable", describe_connection_error(error))
    log.error("Redis refused a command: %s", str(error)[:200])
    return build_problem(503, "unavailable", "Redis rejected the command. The service's log has the cause.")
