"""Parsing and validation of a class's metadata."""

import json

from pydantic_core import from_json

from service.errors import InvalidInputError, TooLargeError
from ume_client.schemas.common import MAX_METADATA_BYTES, MAX_METADATA_DEPTH, Metadata


def parse_metadata(text: str) -> Metadata | None:
    """Return the valid JSON object in `text`, or None if `text` is blank, as an unused form field is."""
    if not text.strip():
        return None
    if "\ufffd" in text:
        raise InvalidInputError("`metadata` is not valid UTF-8. Send it in that encoding.")
    try:
        metadata = from_json(text.removeprefix("\ufeff"))
    except ValueError as error:
        raise InvalidInputError(f"`metadata` is not valid JSON: {error}.") from None
    if not isinstance(metadata, dict):
        raise InvalidInputError('`metadata` must be a JSON object, such as {"set": "alpha"}.')
    check_metadata(metadata)
    return metadata


def check_metadata(metadata: Metadata) -> None:
    """Raise a `ServiceError` unless `metadata` is within the limits and can be stored as JSON."""
    _check_depth(metadata, MAX_METADATA_DEPTH)
    try:
        encoded = serialise_metadata(metadata).encode()
        from_json(encoded)  # the store's parser has a lower limit on an integer's length
    except ValueError:
        raise InvalidInputError(
            "`metadata` holds NaN, a number out of range or an unpaired surrogate. Send it as a string."
        ) from None
    if len(encoded) > MAX_METADATA_BYTES:
        raise TooLargeError(
            f"`metadata` has {len(encoded):,} bytes as JSON, and the limit is {MAX_METADATA_BYTES:,}."
        )


def serialise_metadata(metadata: Metadata) -> str:
    """Return compact JSON. Compare these rather than the objects, in which `True == 1`."""
    return json.dumps(metadata, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def _check_depth(value: object, remaining_depth: int) -> None:
    if isinstance(value, dict | list):
        if not remaining_depth:
            raise InvalidInputError(f"`metadata` is nested more than {MAX_METADATA_DEPTH} levels deep.")
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, remaining_depth - 1)
