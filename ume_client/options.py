"""Recognition options, filters and metadata, as the parts of a request."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypedDict

from ume_client.errors import UnusableInput

type FilterValue = str | int | float | bool | None
type Filter = Mapping[str, FilterValue | Iterable[FilterValue]] | str | Iterable[str]


class RecognitionOptions(TypedDict, total=False):
    filter: Filter | None  # `{"set": ["alpha", "beta"]}`, or the API's `"set:alpha"` terms
    min_score: float | None
    min_visible_fraction: float | None
    crop: bool


def build_recognition_params(
    *,
    filter: Filter | None = None,
    min_score: float | None = None,
    min_visible_fraction: float | None = None,
    crop: bool = False,
) -> dict[str, Any]:
    return {
        "filter": build_filter_terms(filter),
        "min_score": min_score,
        "min_visible_fraction": min_visible_fraction,
        "crop": crop or None,
    }


def build_filter_terms(filter: Filter | None) -> list[str] | None:
    if isinstance(filter, Mapping):
        return [term for key, values in filter.items() for term in _format_terms(key, values)]
    if isinstance(filter, str):
        return [filter]
    return None if filter is None else list(filter)


def encode_metadata(metadata: Mapping[str, Any]) -> str:
    try:
        return json.dumps({**metadata}, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise UnusableInput(f"`metadata` must be a mapping of JSON values ({error}).") from error


def _format_terms(key: str, values: FilterValue | Iterable[FilterValue]) -> Iterator[str]:
    alternatives = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if ":" in key:
        raise UnusableInput(f"The `filter` key {key!r} contains a colon, which the API cannot express.")
    if not alternatives:  # sending no term would match every class
        raise UnusableInput(f"The `filter` key {key!r} has no values. Give at least one.")
    for value in alternatives:
        yield f"{key}:{json.dumps(value) if isinstance(value, bool | None) else value}"
