"""Finds the other classes that a matched object may be instead, and verifies them at its location."""

from collections.abc import Iterable
from itertools import chain, islice

import numpy as np

from service.numeric.types import Array
from service.recognition.robust.global_features.descriptor import compute_rectified_descriptor
from service.recognition.robust.global_features.records import get_outline
from service.recognition.robust.pipeline.verifier import Verifier
from service.recognition.robust.registration.pose import PoseHypothesis
from service.recognition.robust.retrieval.rotation import RotationCandidate, find_rotation_peaks
from service.recognition.robust.segmentation.region import Region
from service.recognition.robust.verification.result import VerificationResult

SHORTLIST_LENGTH = 20  # by the example's descriptor, and again by the query's
MIN_SIMILAR_CORRELATION = 0.65
MIN_CLOSE_CORRELATION = 0.85  # in grey; such an example competes however it correlates with the query
MAX_CORRELATION_DEFICIT = 0.15  # with the query, from that of the matched example
MAX_SYMMETRY_DEFICIT = 0.05  # the same, for another rotation of a family
DETAIL_SHORTLIST_LENGTH, DETAIL_COMPETITOR_COUNT, MIN_DETAIL_CORRELATION = 80, 3, 0.4
MAX_DETAIL_DEFICIT = 0.05
PEAKS_PER_ROW = 3
MAX_ALIGNED_COUNT, MAX_COMPETITOR_COUNT, FAMILY_COMPETITOR_COUNT = 8, 4, 3
# A result below both is rejected whatever its competitors show, so only a better match is sought.
MAX_POOR_LOGIT, MAX_POOR_MATCH, POOR_COMPETITOR_COUNT = -1.0, 0.7, 2
MIN_FAMILY_CORRELATION, MIN_FAMILY_SIZE = 0.94, 8  # a smaller number of classes is ranked without an index


def verify_near_duplicates(verifier: Verifier, result: VerificationResult) -> list[VerificationResult]:
    """No class filter applies, since an excluded near-duplicate must still prevent a wrong label."""
    index, families = verifier.index, verifier.catalogue.families
    record = index.records[result.row]
    descriptor = compute_rectified_descriptor(verifier.pyramid, Region(get_outline(record)), result.transform)
    is_poor = result.logit < MAX_POOR_LOGIT and result.matched_fraction < MAX_POOR_MATCH
    results, limit = [], POOR_COMPETITOR_COUNT if is_poor else MAX_COMPETITOR_COUNT
    if not families.is_large(result.row):
        in_grey = record["descriptor"].copy()
        in_grey["has_colour"] = False  # so that other colourways count as similar
        similar = [each for each in index.shortlist(in_grey, SHORTLIST_LENGTH) if not each.mirrored]
        close = {index.get_class(each.row) for each in similar if each.correlation > MIN_FAMILY_CORRELATION}
        if len(close) >= MIN_FAMILY_SIZE:
            families.admit(result.row)
        nearest = index.subspaces.find_nearest(descriptor, DETAIL_SHORTLIST_LENGTH)
        hypotheses = chain(
            _rank_by_detail(verifier, result.row, descriptor, nearest),
            _rank_by_descriptor(verifier, result.row, descriptor, similar, nearest[:SHORTLIST_LENGTH]),
        )
        results += _verify_new(verifier, hypotheses, limit)
    if families.count_members(result.row):
        results += _verify_new(verifier, _rank_family(verifier, result, descriptor), limit)
    return results


def _verify_new(
    verifier: Verifier, hypotheses: Iterable[PoseHypothesis], limit: int
) -> list[VerificationResult]:
    new = islice((each for each in hypotheses if not verifier.has_verified(each)), MAX_ALIGNED_COUNT)
    return verifier.verify_best((each._replace(is_partial=True) for each in new), limit)


def _find_unmirrored_peaks(
    verifier: Verifier, descriptor: Array, rows: Iterable[int]
) -> list[RotationCandidate]:
    descriptors = verifier.index.records["descriptor"]
    peaks = find_rotation_peaks(descriptor, descriptors, np.array(sorted(rows)), per_row=PEAKS_PER_ROW)
    return [each for each in peaks if not each.mirrored]


def _rank_family(verifier: Verifier, result: VerificationResult, descriptor: Array) -> list[PoseHypothesis]:
    """Rank the family at the matched pose, and at each other rotation of a nearly symmetric design."""
    peaks = _find_unmirrored_peaks(verifier, descriptor, [result.row])
    rotations = (
        verifier.index.build_hypothesis(descriptor, each)
        for each in peaks
        if each.correlation > peaks[0].correlation - MAX_SYMMETRY_DEFICIT
        and np.cos(each.angle) < np.cos(np.pi / 6)
    )
    poses = [result.transform, *(each.transform for each in rotations)]
    return verifier.catalogue.families.rank_members(
        result.row, verifier.pyramid, poses, FAMILY_COMPETITOR_COUNT
    )


def _rank_by_detail(
    verifier: Verifier, row: int, descriptor: Array, nearest: list[int]
) -> list[PoseHypothesis]:
    """Return the examples whose fine detail correlates with the query about as well as the matched one's."""
    index = verifier.index
    rows = np.array(sorted({row, *nearest}))
    peaks = find_rotation_peaks(descriptor, index.records["descriptor"], rows, is_high_pass=True)
    peaks = [each for each in peaks if not each.mirrored]
    own = next((each.correlation for each in peaks if each.row == row), 0.0)
    threshold = max(own - MAX_DETAIL_DEFICIT, MIN_DETAIL_CORRELATION)
    others = {each.row: each for each in reversed(peaks) if each.row != row and each.correlation > threshold}
    return [
        index.build_hypothesis(descriptor, each)
        for each in sorted(others.values(), reverse=True)[:DETAIL_COMPETITOR_COUNT]
    ]


def _rank_by_descriptor(
    verifier: Verifier, row: int, descriptor: Array, similar: list[RotationCandidate], nearest: list[int]
) -> Iterable[PoseHypothesis]:
    """Order the examples that resemble the matched one or the query by their correlation with the query."""
    index = verifier.index
    similar_rows = {row, *(each.row for each in similar if each.correlation >= MIN_SIMILAR_CORRELATION)}
    peaks = _find_unmirrored_peaks(verifier, descriptor, {*similar_rows, *nearest})
    threshold = next((each.correlation for each in peaks if each.row == row), 0.0) - MAX_CORRELATION_DEFICIT
    example, entry = index.example_by_row[row], index.get_class(row)
    close_rows = {each.row for each in similar if each.correlation > MIN_CLOSE_CORRELATION}
    best_by_row = {each.row: each for each in reversed(peaks)}
    for peak in sorted(peaks, key=lambda each: each.row != row):  # its own other rotations first
        min_correlation = threshold if peak.row in similar_rows else max(threshold, MIN_SIMILAR_CORRELATION)
        is_close = peak.row in close_rows and peak is best_by_row[peak.row]
        is_competitor = index.get_class(peak.row) is not entry or index.example_by_row[peak.row] is example
        if is_competitor and (is_close or peak.correlation >= min_correlation):
            yield index.build_hypothesis(descriptor, peak)
