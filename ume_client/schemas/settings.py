"""A collection's recognition settings."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class CollectionSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    method: Literal["robust", "plain", "embedded"] = Field(
        "robust",
        description="`robust` finds, normalises and verifies the object; `plain` is the mean UME as "
        "published; `embedded` is a descriptor with a fitted embedding, which a `refit` job sets up.",
    )
    levels: int = Field(50, ge=3, le=255, description="`plain`: M, the number of grey levels.")
    classifier: Literal["mean", "nearest"] = Field(
        "mean", description="`plain`: compare with each class's mean, or with every example."
    )
    descriptor: str | None = Field(
        None, description="`embedded`: the descriptor, such as `hog` or `lbp+brisk`."
    )
    embedding: str | None = Field(None, description="`embedded`: the embedding, such as `fda`.")
    dimensions: int | None = Field(None, ge=1, description="`embedded`: k, the embedding's dimensions.")
    scene_search: bool = Field(
        True, description="`robust`: search by local features when the background is cluttered."
    )
    allow_mirror: bool = Field(False, description="`robust`: accept the mirror image of an example.")
    min_scale: float | None = Field(
        None, gt=0, description="`robust`: smallest size, relative to the example."
    )
    max_scale: float | None = Field(
        None, gt=0, description="`robust`: largest size, relative to the example."
    )
    max_stretch: float | None = Field(
        None, ge=1, description="`robust`: largest ratio between the transform's two axes."
    )
    min_score: float | None = Field(
        None, ge=0, le=1, description="The lowest `score` that is accepted; null for the method's default."
    )
    min_visible_fraction: float | None = Field(
        None,
        ge=0,
        le=1,
        description="`robust`: the lowest `visible_fraction` that is accepted; null for the default.",
    )
