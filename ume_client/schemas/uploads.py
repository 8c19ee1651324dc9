"""Images sent as JSON, and the options that go with an image."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from ume_client.schemas.common import Metadata, Point

Base64 = Annotated[str, Field(description="An image file in base64, bare or as a `data:` URL.")]


class JsonUpload(BaseModel):
    """Each route takes the fields that it would take as multipart parts."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    image: Base64 | None = None
    images: list[Base64] = Field([], description="For enrolment and batches.")
    a: Base64 | None = None
    b: Base64 | None = None
    label: str | None = Field(None, description="For enrolment.")
    metadata: Metadata | None = Field(None, description="For enrolment: replaces the class's metadata.")
    box: list[float] | None = Field(None, min_length=4, max_length=4, description="x, y, width and height.")
    polygon: list[Point] | None = None
    mask: Base64 | None = None


class Options(BaseModel):
    """Query parameters. An unknown one is rejected."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class RegionOptions(Options):
    box: str | None = Field(
        None,
        description="Where the object is, in upright pixels: `x,y,width,height`, such as `40,25,300,420`.",
    )
    polygon: str | None = Field(None, description="Where the object is, by its corners: `x1,y1,x2,y2,…`.")


class EnrolOptions(RegionOptions):
    label: str | None = Field(
        None,
        description="Free text, for every image sent. Without it, each file takes the name of its directory "
        "in the zip, or else its own name up to `__` or the extension.",
    )
    metadata: str | None = Field(
        None, description="A JSON object, which replaces the metadata of each class that is enrolled into."
    )
    filename: str | None = Field(None, description="The name to record for an image sent as the raw body.")
    filename_encoding: str | None = Field(
        None, description="The code page of a zip's names, such as `cp850` or `gbk`, if they are not UTF-8."
    )
    skip_invalid: bool = Field(
        False, description="Enrol the usable images and list the others, instead of failing the request."
    )
    lookalikes: bool = Field(
        True, description="Check whether each class is distinguishable, at the cost of one query per class."
    )


class ThresholdOptions(Options):
    min_score: float | None = Field(
        None, ge=0, le=1, description="The lowest `score` that is accepted. It overrides the setting."
    )
    min_visible_fraction: float | None = Field(
        None,
        ge=0,
        le=1,
        description="`robust`: the lowest `visible_fraction` that is accepted. It overrides the setting.",
    )


class RecognitionOptions(ThresholdOptions):
    """What `classify`, `detect` and their batch routes share."""

    filter: list[str] = Field(
        default_factory=list,
        description="`key:value`, repeatable: only classes with that metadata. Values of one key are "
        "alternatives, and all keys must hold.",
    )
    crop: bool = Field(False, description="Give each accepted match the rectified object as `crop`.")


class BatchOptions(RecognitionOptions):
    limit: int = Field(5, ge=1, le=100, description="The maximum number of classes in `matches`.")


class DetectOptions(RecognitionOptions, RegionOptions):
    annotate: bool = Field(False, description="Return a JPEG of the query, with outlines and labels.")


class ClassifyOptions(BatchOptions, DetectOptions):
    pass


class MethodOptions(Options):
    method: Literal["robust", "plain"] = Field("robust", description="As in a collection's settings.")
    levels: int = Field(50, ge=3, le=255, description="`plain`: M, the number of grey levels.")


class SubspaceOptions(MethodOptions, RegionOptions):
    pass


class VerifyOptions(MethodOptions, ThresholdOptions):
    allow_mirror: bool = Field(False, description="`robust`: accept the mirror image.")
    scene_search: bool = Field(True, description="`robust`: search `b` if it is a cluttered scene.")
