"""Labels derived from file paths, or from a manifest."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from ume_client.schemas.common import Metadata, Point

MAX_PATH_COUNT = 100_000
MAX_PATH_LENGTH = 4096


class PathList(BaseModel):
    model_config = ConfigDict(extra="forbid")

    paths: list[Annotated[str, Field(max_length=MAX_PATH_LENGTH)]] = Field(
        max_length=MAX_PATH_COUNT,
        description="The relative paths of all files in a directory tree, with `/` as the separator.",
    )
    manifest: str | None = Field(
        None, description="The text of a CSV or JSON Lines manifest, which then gives the labels."
    )


class ManifestEntry(BaseModel):
    """One example, as a manifest's row describes it."""

    row: int = Field(description="The spreadsheet's row number or the line number, from 1.")
    label: str
    box: list[float] | None = Field(description="x, y, width and height.")
    polygon: list[Point] | None
    metadata: Metadata | None = Field(
        description="Of the class, from all its rows; null to keep what it has."
    )


class UnusableRow(BaseModel):
    row: int = Field(description="The spreadsheet's row number or the line number, from 1.")
    reason: str


class PathLabel(BaseModel):
    label: str | None = Field(description="The file's label; null if the file is skipped.")
    skip_reason: str | None = Field(description="Why the file is not an example; null if it has a label.")
    entries: list[ManifestEntry] = Field(
        default_factory=list,
        description="With a `manifest`, the file's rows: enrol it once for each, with that label, region "
        "and metadata. `label` is that of the first.",
    )


class PathLabels(BaseModel):
    files: list[PathLabel] = Field(description="One entry for each of `paths`, in order.")
    manifest_path: str | None = Field(
        None,
        description="The one of `paths` that a zip would use as its manifest. Send its text as `manifest`.",
    )
    unusable_rows: list[UnusableRow] = Field(default_factory=list, description="Of the `manifest`.")
