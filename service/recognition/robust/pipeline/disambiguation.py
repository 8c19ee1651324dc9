"""Groups verification results by location, and gives each location's classes their probabilities."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from service.numeric.geometry import compute_area, compute_overlap_area
from service.numeric.types import Floats
from service.recognition.robust.pipeline.verifier import Verifier
from service.recognition.robust.retrieval.example_index import ClassEntry
from service.recognition.robust.verification.competition import CompetitionMetrics
from service.recognition.robust.verification.model import compute_probabilities
from service.recognition.robust.verification.result import VerificationResult

MIN_SAME_LOCATION_OVERLAP = 0.5  # of the smaller matched area
MAX_CANDIDATE_COUNT = 5
MIRROR_PENALTY, SATURATED_LOGIT = 2.5, 4.0  # an example as it is outranks an equally good mirror image
MAX_MIRROR_ERROR_RATIO = 0.8
MIN_TIED_RATIO, MIN_TIED_PROBABILITY = 0.3, 0.01
_DECISIVE_RATIO = CompetitionMetrics._fields.index("decisive_ratio")
MIN_MATCHED_LEAD, MIN_COMPLETE_MATCH = 0.15, 0.92


@dataclass(frozen=True, eq=False)
class Location:
    """One candidate for each class, the most probable first."""

    candidates: list[VerificationResult]
    probabilities: list[float]
    metrics: Floats  # (n, inputs): what the model read

    @property
    def best(self) -> VerificationResult:
        return self.candidates[0]


def group_by_location(results: Iterable[VerificationResult]) -> list[list[VerificationResult]]:
    """Greedy clustering around the results with the highest logits. Each group is sorted, best first."""
    groups: list[list[VerificationResult]] = []
    for result in sorted(dict.fromkeys(results), key=_compute_rank_key):
        group = next((each for each in groups if _is_same_location(each[0], result)), None)
        if group is None:
            groups.append([result])
        else:
            group.append(result)
    return groups


def decide_location(verifier: Verifier, group: Sequence[VerificationResult]) -> Location:
    """`group` is one of `group_by_location`."""
    alignments = [each.comparison.alignment for each in group]
    group = [
        each
        for each in group
        if not any(other.is_simpler_than(each.comparison.alignment) for other in alignments)
    ]
    group = sorted(group, key=lambda each: not _is_better_mirrored(each, group))
    by_class: dict[ClassEntry, VerificationResult] = {}
    for result in group:
        if result.is_mirrored <= group[0].is_mirrored:
            best = by_class.setdefault(entry := verifier.index.get_class(result.row), result)
            # A poor alignment may hide the difference that a good one shows.
            if (
                result.matched_fraction > max(best.matched_fraction + MIN_MATCHED_LEAD, MIN_COMPLETE_MATCH)
                and result.is_mirrored == best.is_mirrored
            ):
                by_class[entry] = result
    candidates = list(by_class.values())[:MAX_CANDIDATE_COUNT]
    comparisons = [each.comparison for each in candidates]
    competition = verifier.competition.measure_candidates(comparisons)
    metrics = np.hstack([[each.metrics for each in comparisons], competition])
    ceilings = [each.max_logit for each in candidates]
    probabilities = compute_probabilities(
        np.minimum(verifier.catalogue.model.compute_logits(metrics), ceilings)
    )
    order = np.argsort(-probabilities)
    # The model's noise must not choose between classes that no measurement tells apart.
    is_tied = (competition[:, _DECISIVE_RATIO] > MIN_TIED_RATIO) & (probabilities > MIN_TIED_PROBABILITY)
    if is_tied[order[0]]:
        probabilities[is_tied] = probabilities[is_tied].mean()
        order = order[np.argsort(-probabilities[order], kind="stable")]
    return Location([candidates[each] for each in order], probabilities[order].tolist(), metrics[order])


def _is_better_mirrored(result: VerificationResult, group: Sequence[VerificationResult]) -> bool:
    """A nearly symmetric object matches both ways, and is mirrored only if that clearly fits best."""
    if not (result.is_mirrored and result.row == group[0].row and result.logit > 0):
        return False
    own = result.comparison
    return all(
        own.anomaly.metrics.mean_error < MAX_MIRROR_ERROR_RATIO * other.anomaly.metrics.mean_error
        and own.alignment.correlation > other.alignment.correlation
        for other in (each.comparison for each in group if each.row == result.row and not each.is_mirrored)
    )


def _compute_rank_key(result: VerificationResult) -> float:
    logit = min(result.logit, result.max_logit)
    return -(min(logit, SATURATED_LOGIT) - MIRROR_PENALTY if result.is_mirrored else logit)


def _is_same_location(first: VerificationResult, second: VerificationResult) -> bool:
    hulls = first.matched_hull, second.matched_hull
    return compute_overlap_area(*hulls) > MIN_SAME_LOCATION_OVERLAP * min(map(compute_area, hulls))
