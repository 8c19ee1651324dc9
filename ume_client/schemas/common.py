"""Names, labels, paging and errors, which every part of the API shares."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, WithJsonSchema

COLLECTION_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
NAME_RULE = "1 to 64 letters, digits, `_`, `.` and `-`, starting with a letter or digit"
MAX_PAGE = 1000
MAX_METADATA_BYTES = 16_384  # of one class, as compact UTF-8 JSON
MAX_METADATA_DEPTH = 16

# As a plain array: code generators and Schemathesis mishandle `prefixItems`.
_PAIR = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
Point = Annotated[tuple[float, float], WithJsonSchema(_PAIR)]
Matrix = list[list[float]]
Metadata = dict[str, Any]  # a JSON object


class Page(BaseModel):
    total: int = Field(description="How many there are on all pages together.")
    next: str | None = Field(description="Pass this as `cursor` for the next page; null on the last.")


class Problem(BaseModel):
    """An RFC 9457 problem document."""

    type: str = Field("about:blank", description="Always `about:blank`: `code` names the error type.")
    title: str
    status: int
    detail: str = Field(description="What is wrong and what to change.")
    code: str = Field(description="A stable name for the error, such as `not_found` or `no_object`.")
