"""Collections, their classes and their examples."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from ume_client.schemas.common import MAX_METADATA_BYTES, Matrix, Metadata, Page, Point, Problem
from ume_client.schemas.settings import CollectionSettings


class Collection(CollectionSettings):
    """A set of labelled examples, and the settings with which they are recognised."""

    model_config = ConfigDict(extra="ignore")

    name: str
    examples: int = Field(description="The number of examples.")
    classes: int = Field(description="The number of classes.")
    created: datetime


class CollectionPage(Page):
    collections: list[Collection]


class Example(BaseModel):
    """One labelled image."""

    id: str
    label: str
    class_id: str
    filename: str | None = Field(description="The file's name or its path in the zip, if it had one.")
    width: int = Field(description="Of the upload, upright.")
    height: int
    created: datetime
    outline: list[Point] | None = Field(
        None,
        description="What was taken for the object, in the upright upload; null except under `robust`.",
    )


class ExampleUpdate(BaseModel):
    """An example's new region, in pixels of the upright upload. Null restores the automatic outline."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    box: list[float] | None = Field(None, min_length=4, max_length=4, description="x, y, width and height.")
    polygon: list[Point] | None = Field(None, description="The corners (x, y).")


class ExamplePage(Page):
    examples: list[Example]


class ClassSummary(BaseModel):
    """The examples that share a label."""

    id: str
    label: str
    count: int = Field(description="The number of examples.")
    example: str = Field(description="The id of its first example, whose image can represent the class.")
    metadata: Metadata = Field(default_factory=dict, description="The class's JSON object; `{}` if none.")


class ClassDetail(ClassSummary):
    projection: Matrix | None = Field(
        description="The class's mean projection matrix (M×M); null if the method has no subspaces."
    )
    rank: int | None = Field(description="The rank of `projection`.")


class ClassPage(Page):
    classes: list[ClassSummary]


class ClassUpdate(BaseModel):
    """A field that is absent or null stays as it is."""

    model_config = ConfigDict(extra="forbid")

    label: str | None = Field(None, description="The class's new label.")
    metadata: Metadata | None = Field(
        None,
        description=f"Replaces the class's metadata; `{{}}` clears it. At most {MAX_METADATA_BYTES:,} bytes.",
    )
    merge: bool = Field(False, description="If another class has that label, join it.")


class EnrolledExample(Example):
    duplicate: bool = Field(description="The class already held this upload, so nothing was added.")


class Skipped(BaseModel):
    """A file of a batch or zip that was not enrolled."""

    filename: str
    reason: str
    error: Problem | None = Field(description="Null for files that were never meant as images.")


class Lookalike(BaseModel):
    """A warning: an enrolled example cannot be told from other classes, or is unlikely to be recognised."""

    example: str
    label: str
    lookalikes: list[str] = Field(
        description="The labels of the classes that it cannot be told from, if any."
    )
    message: str


class Enrolment(BaseModel):
    examples: list[EnrolledExample] = Field(description="In the order sent. All are durably stored.")
    skipped: list[Skipped]
    warnings: list[Lookalike]
