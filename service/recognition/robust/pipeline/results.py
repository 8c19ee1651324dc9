"""Verification results as the matches that users get, in the pixels that they uploaded."""

import cv2
import numpy as np

from service.numeric.geometry import (
    build_scaling,
    compute_area,
    invert_transform,
    simplify_polygon,
    transform_points,
)
from service.numeric.types import Floats
from service.recognition.interface import Match
from service.recognition.robust.global_features.descriptor import compute_global_descriptor, get_basis
from service.recognition.robust.global_features.records import get_outline, is_subject_cropped
from service.recognition.robust.pipeline.cascade import CascadeResult
from service.recognition.robust.pipeline.disambiguation import Location
from service.recognition.robust.pipeline.verifier import Verifier
from service.recognition.robust.retrieval.example_index import ClassEntry, ClassFilter
from service.recognition.robust.segmentation.region import MIN_REGION_AREA, Region, build_full_image_region
from service.recognition.robust.verification.result import VerificationResult
from service.ume.subspaces import compute_distance

MAX_UNVERIFIED_SCORE = 1e-3  # of a class that was retrieved but not worth verifying
MIN_DIFFERENCE_AREA = 5  # pixels of level 1
POLYGON_TOLERANCE = 0.8  # the same pixels
MIN_BLANK_SURROUND, MIN_FRAME_EDGE = 0.7, 0.6  # at which a subject's margin is part of the object
MAX_PERIPHERY_MATCHED, MAX_CENTRAL_HULL_FRACTION = 0.15, 0.7  # at which only the centre is the object
HULL_TOLERANCE = 0.12
WHITENED_AREA, MAX_AREA_MISMATCH = 12.0, 0.2  # a whitened parallelogram has this area, and an ellipse 4π


def rank_matches(
    verifier: Verifier,
    search: CascadeResult,
    locations: list[Location],
    allowed: ClassFilter | None,
    limit: int,
) -> list[Match]:
    """Return one match for each class: the first location's best, then the others by falling score."""
    index, matches = verifier.index, dict[ClassEntry, Match]()
    scored = [pair for each in locations for pair in zip(each.candidates, each.probabilities, strict=True)]
    basis = _compute_basis(verifier, search, locations[0].best) if locations else None
    for result, score in scored[:1] + sorted(scored[1:], key=lambda pair: -pair[1]):
        entry = index.get_class(result.row)
        if (
            len(matches) < limit
            and entry not in matches
            and (allowed is None or allowed.class_mask[entry.number])
        ):
            matches[entry] = build_match(verifier, result, score, basis)
    ceiling = min([MAX_UNVERIFIED_SCORE, *(match.score for match in matches.values())])
    for descriptor, candidates in search.retrievals:
        retrieval_basis = get_basis(descriptor)
        for candidate in candidates:
            if len(matches) >= limit:
                return list(matches.values())
            if (entry := index.get_class(candidate.row)) not in matches:
                row, transform, *_ = index.build_hypothesis(descriptor, candidate)
                outline = transform_points(
                    verifier.pyramid.to_upload @ transform, get_outline(index.records[candidate.row])
                )
                ceiling = min(max(candidate.correlation, 0) * MAX_UNVERIFIED_SCORE, ceiling)
                distance = _compute_class_distance(retrieval_basis, entry)
                example_id = index.example_by_row[row].id
                matches[entry] = Match(
                    entry.id,
                    example_id,
                    ceiling,
                    distance,
                    to_uploaded_transform(verifier, row, transform),
                    outline,
                )
    return list(matches.values())


def build_match(
    verifier: Verifier, result: VerificationResult, score: float, basis: Floats | None = None
) -> Match:
    """`basis` is the query's subspace; by default it is computed inside the result's outline."""
    example, to_upload = verifier.index.example_by_row[result.row], verifier.pyramid.to_upload
    basis = _compute_basis(verifier, None, result) if basis is None else basis
    return Match(
        example.class_entry.id,
        example.id,
        score,
        _compute_class_distance(basis, example.class_entry),
        to_uploaded_transform(verifier, result.row, result.transform),
        transform_points(to_upload, _select_outline(verifier, result)),
        compute_visible_fraction(result),
        _trace_differences(result, to_upload),
    )


def to_uploaded_transform(verifier: Verifier, row: int, transform: Floats) -> Floats:
    uploaded = (
        verifier.pyramid.to_upload @ transform @ invert_transform(verifier.index.records["to_upload"][row])
    )
    return np.divide(uploaded, uploaded[2, 2] or 1)


def compute_visible_fraction(result: VerificationResult) -> float:
    """Return the fraction of the object that is in frame and shows no difference."""
    comparison = result.comparison
    visible = (1 - comparison.differences.metrics.differing_fraction) * comparison.pair.in_frame_fraction
    return (
        min(visible / comparison.coverage.metrics.hull_fraction, 1.0) if _is_centre_only(result) else visible
    )


def _is_centre_only(result: VerificationResult) -> bool:
    """Return whether the example has a background that was not segmented, and the query has another."""
    coverage = result.comparison.coverage
    is_central = (
        coverage.metrics.periphery_matched < MAX_PERIPHERY_MATCHED
        and coverage.metrics.hull_fraction < MAX_CENTRAL_HULL_FRACTION
    )
    return is_central and coverage.hull is not None and result.comparison.alignment.template.is_full_image


def _select_outline(verifier: Verifier, result: VerificationResult) -> Floats:
    surround = result.comparison.surround
    records = [verifier.index.records[row] for row in verifier.index.example_by_row[result.row].rows]
    has_margin = surround.surround_blank > MIN_BLANK_SURROUND and surround.frame_edge > MIN_FRAME_EDGE
    if surround.has_surround and (has_margin or is_subject_cropped(records)):
        return transform_points(result.transform, get_outline(records[-1]))
    return (
        simplify_polygon(result.matched_hull, HULL_TOLERANCE) if _is_centre_only(result) else result.outline
    )


def _trace_differences(result: VerificationResult, to_upload: Floats) -> list[Floats]:
    comparison, polygons = result.comparison, []
    mask, hull = comparison.differences.mask, comparison.coverage.hull
    if hull is not None and _is_centre_only(result):
        mask = mask & cv2.fillConvexPoly(np.zeros_like(mask), np.rint(hull / 2).astype(np.int32), (1,))
    to_image = to_upload @ comparison.alignment.to_image @ build_scaling(2)
    for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        corners = cv2.approxPolyDP(contour, POLYGON_TOLERANCE, closed=True)[:, 0]
        if cv2.contourArea(corners) >= MIN_DIFFERENCE_AREA:
            polygons.append(transform_points(to_image, corners))
    return polygons


def _compute_basis(verifier: Verifier, search: CascadeResult | None, result: VerificationResult) -> Floats:
    """Reuse the first retrieval's subspace if its region is where the result lies."""
    if search and search.retrievals:
        frame = search.retrievals[0].descriptor["frame"]
        whitened_area = compute_area(transform_points(invert_transform(frame), result.outline))
        if abs(whitened_area / WHITENED_AREA - 1) < MAX_AREA_MISMATCH:
            return get_basis(search.retrievals[0].descriptor)
    is_large_enough = compute_area(result.outline) >= MIN_REGION_AREA
    region = Region(result.outline) if is_large_enough else build_full_image_region(verifier.pyramid)
    return get_basis(compute_global_descriptor(verifier.pyramid, region))


def _compute_class_distance(basis: Floats, entry: ClassEntry) -> float | None:
    return None if entry.mean is None else compute_distance(basis, entry.mean)
