"""Errors as RFC 9457 problem documents, for responses and batch items."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from service import errors
from ume_client.schemas.common import COLLECTION_NAME, NAME_RULE, Problem

_MAX_REPORTED_ERRORS = 5
_MAX_KEY_LENGTH = 100
_STATUS_AND_CODE: dict[type[Exception], tuple[int, str]] = {
    errors.NoObjectError: (422, "no_object"),
    errors.InvalidInputError: (422, "invalid_input"),
    errors.UnsupportedFormatError: (415, "unsupported_format"),
    errors.TooLargeError: (413, "too_large"),
    errors.NotFoundError: (404, "not_found"),
    errors.ConflictError: (409, "conflict"),
    errors.UnavailableError: (503, "unavailable"),
    errors.ServiceError: (400, "bad_request"),
}


def build_problem(status: int, code: str, detail: str) -> Problem:
    printable = detail.encode(errors="replace").decode()  # it may quote a lone surrogate
    return Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=printable)


def convert_to_problem(error: errors.ServiceError) -> Problem:
    status, code = next(
        _STATUS_AND_CODE[error_type] for error_type in type(error).__mro__ if error_type in _STATUS_AND_CODE
    )
    return build_problem(status, code, str(error))


def format_validation_errors(details: Sequence[Mapping[str, Any]]) -> str:
    """Format Pydantic's errors on one line, without the input values, which may be whole images."""
    return "; ".join(map(_format_validation_error, details[:_MAX_REPORTED_ERRORS]))


def _format_validation_error(detail: Mapping[str, Any]) -> str:
    if detail["type"] == "json_invalid":  # FastAPI gives the character offset as the location
        position = "".join(f" at character {key + 1}" for key in detail["loc"] if isinstance(key, int))
        return f"The body is not valid JSON: {detail['ctx']['error']}{position}. Check its quotes and commas."
    location = ".".join(str(key)[:_MAX_KEY_LENGTH] for key in detail["loc"])
    if detail.get("ctx", {}).get("pattern") == COLLECTION_NAME:
        return f"{location}: A collection's name is {NAME_RULE}"
    return f"{location}: {detail['msg']}".lstrip(": ")
