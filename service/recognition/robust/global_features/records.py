"""An example's region records: its subject, if it has one, and then its full image, unless it has a mask."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from service.errors import NoObjectError
from service.numeric.geometry import MAX_CORNERS, compute_area, simplify_polygon
from service.numeric.types import Array, Floats
from service.recognition.robust.global_features.descriptor import (
    GLOBAL_DESCRIPTOR_DTYPE,
    compute_global_descriptor,
)
from service.recognition.robust.pyramid import ImagePyramid
from service.recognition.robust.segmentation.region import Region, build_full_image_region
from service.recognition.robust.segmentation.subject import find_subject

MIN_IMAGE_SIDE = 8  # pixels
MIN_FINE_PATTERN_STD = 8  # grey levels; print that is too fine for the global descriptor is not blank
MIN_CROPPED_EXTENT, MIN_CROPPED_AREA = 0.85, 0.7  # of the image's
REGION_RECORD_DTYPE = np.dtype(
    [
        ("descriptor", GLOBAL_DESCRIPTOR_DTYPE),
        ("outline", "<f4", (MAX_CORNERS, 2)),  # in the pyramid's pixels
        ("corner_count", "u1"),
        ("to_upload", "<f8", (3, 3)),
    ]
)


def extract_region_records(pyramid: ImagePyramid) -> Array:
    """Return one or two records.

    Artwork with a margin looks like an object on a background, so both are kept.
    """
    if min(pyramid.height, pyramid.width) < MIN_IMAGE_SIDE:
        raise NoObjectError(
            f"There is no object in the image: each side must be at least {MIN_IMAGE_SIDE} pixels."
        )
    regions = [subject] if (subject := find_subject(pyramid)) else []
    if pyramid.mask is None:
        regions.append(build_full_image_region(pyramid))
    records = np.array([_build_record(pyramid, region) for region in regions], REGION_RECORD_DTYPE)
    if not regions or (records["descriptor"]["is_blank"][0] and pyramid.pixels.std() < MIN_FINE_PATTERN_STD):
        raise NoObjectError("There is no object in the image: it is blank. Send one that shows the object.")
    return records


def get_outline(record: Array) -> Floats:
    outline: Floats = record["outline"][: record["corner_count"]].astype(np.float64)
    return outline


def is_subject_cropped(records: Sequence[Array]) -> bool:
    """Return whether the subject nearly fills the image, as the artwork of a scan does inside its margin."""
    subject, image = get_outline(records[0]), get_outline(records[-1])
    fills_extent = bool((np.ptp(subject, axis=0) > MIN_CROPPED_EXTENT * np.ptp(image, axis=0)).all())
    return fills_extent and compute_area(subject) > MIN_CROPPED_AREA * compute_area(image)


def _build_record(pyramid: ImagePyramid, region: Region) -> Array:
    record, outline = np.zeros((), REGION_RECORD_DTYPE), simplify_polygon(region.hull)
    if len(outline) == 4:
        region = replace(region, hull=outline)
    record["descriptor"], record["to_upload"] = compute_global_descriptor(pyramid, region), pyramid.to_upload
    record["outline"][: len(outline)], record["corner_count"] = outline, len(outline)
    return record
