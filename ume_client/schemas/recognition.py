"""Recognition results."""

from typing import Literal

from pydantic import BaseModel, Field

from ume_client.schemas.common import Matrix, Metadata, Point, Problem

Reason = Literal["unknown", "ambiguous", "mirrored", "out_of_range", "multiple"]
Hint = Literal["glare", "blur", "too_small", "too_dark", "occluded"]


class Match(BaseModel):
    """A class, and where its object lies in the query."""

    label: str
    class_id: str
    score: float = Field(
        description="From 0 to 1. Under `robust`, the calibrated probability that the match is correct."
    )
    distance: float | None = Field(
        description="The Frobenius distance between the query's projection matrix and the class's mean."
    )
    example: str | None = Field(description="The id of the class's example that fits best.")
    transform: Matrix | None = Field(
        description="3×3: maps the example's pixel coordinates, as uploaded and upright, to the query's."
    )
    outline: list[Point] | None = Field(description="The object's corners (x, y) in the upright query.")
    visible_fraction: float | None = Field(
        None,
        description="The part of the object that was compared, from 0 to 1; null if it was not compared.",
    )
    differences: list[list[Point]] = Field(
        [], description="Polygons in the upright query, where it shows something that the example does not."
    )
    metadata: Metadata = Field(default_factory=dict, description="The class's JSON object; `{}` if none.")
    crop: str | None = Field(
        None,
        description="With `crop=true`, for an accepted match: the rectified object, upright as in the "
        "example, as a JPEG `data:` URL.",
    )


class Candidate(Match):
    """An object that was located but not accepted."""

    reason: Reason


class Classification(BaseModel):
    label: str | None = Field(description="The recognised class; null if there is a `reason`.")
    reason: Reason | None = Field(
        description="Why no label is given: the object is `unknown`, `ambiguous` between classes, "
        "`mirrored`, `out_of_range` of the limits on scale and stretch, or one of `multiple` objects."
    )
    matches: list[Match] = Field(description="The nearest classes, best first, even after a rejection.")
    width: int = Field(description="Of the query, upright.")
    height: int
    hints: list[Hint] = Field([], description="Why the photograph was hard, and so what to retake.")


class BatchItem(BaseModel):
    """One image's outcome: exactly one of `result` and `error` is set."""

    filename: str | None
    result: Classification | None
    error: Problem | None


class BatchClassification(BaseModel):
    results: list[BatchItem] = Field(description="In the order sent.")


class Detection(BaseModel):
    objects: list[Match] = Field(description="Every enrolled object that was found.")
    candidates: list[Candidate] = Field([], description="Objects that were located but not accepted.")
    width: int = Field(description="Of the query, upright.")
    height: int


class BatchDetectionItem(BaseModel):
    """One image's outcome: exactly one of `result` and `error` is set."""

    filename: str | None
    result: Detection | None
    error: Problem | None


class BatchDetection(BaseModel):
    results: list[BatchDetectionItem] = Field(description="In the order sent.")


class Verification(BaseModel):
    same: bool = Field(description="Whether `b` shows the object of `a`.")
    reason: Reason | None = Field(description="Why not.")
    score: float = Field(description="From 0 to 1; higher is better.")
    distance: float | None = Field(description="The Frobenius distance between the projection matrices.")
    transform: Matrix | None = Field(description="3×3: maps the pixel coordinates of `a` to those of `b`.")
    outline: list[Point] | None = Field(description="The object's corners (x, y) in `b`.")


class Subspace(BaseModel):
    """An image's universal manifold embedding."""

    moments: Matrix | None = Field(description="T(f), M×3; null unless the method is `plain`.")
    basis: Matrix = Field(description="M×rank: an orthonormal basis of the column space of T(f).")
    projection: Matrix = Field(description="M×M: the projection onto that space.")
    rank: int = Field(description="3, or less for an image with few grey levels or a symmetry.")
