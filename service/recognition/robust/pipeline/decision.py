"""Applies the thresholds and limits of the collection and the request to what a search found."""

import math
from dataclasses import dataclass

from service.numeric.geometry import (
    compute_local_scales,
    compute_overlap_area,
    invert_transform,
    transform_points,
)
from service.recognition.interface import (
    ClassificationResult,
    DetectionResult,
    QueryOptions,
)
from service.recognition.robust.pipeline.cascade import CascadeResult
from service.recognition.robust.pipeline.disambiguation import Location
from service.recognition.robust.pipeline.results import (
    build_match,
    compute_visible_fraction,
    rank_matches,
    to_uploaded_transform,
)
from service.recognition.robust.pipeline.salience import MIN_DOMINANCE, compute_salience
from service.recognition.robust.pipeline.verifier import Verifier
from service.recognition.robust.retrieval.example_index import ClassFilter
from service.recognition.robust.retrieval.symmetry import is_mirror_symmetric
from service.recognition.robust.verification.hints import find_image_hints, find_object_hints
from service.recognition.robust.verification.result import VerificationResult
from ume_client.schemas.recognition import Reason
from ume_client.schemas.settings import CollectionSettings

DEFAULT_MIN_SCORE = 0.5
MIN_PLAUSIBLE_LOGIT = 0.0  # of a candidate alone, at which its object counts as located
MIN_AMBIGUOUS_PROBABILITY = 0.15  # of a location's other classes together
MAX_RUNNER_UP_RATIO = 0.5  # of the best probability
MIN_LOCATED_MATCH = 0.4  # the matched fraction at which a rejected object counts as located


@dataclass(frozen=True)
class Decision:
    verifier: Verifier
    search: CascadeResult
    settings: CollectionSettings
    options: QueryOptions
    allowed: ClassFilter | None

    def build_classification(self, limit: int) -> ClassificationResult:
        subject, reason = self._select_subject()
        locations = sorted(self.search.locations, key=lambda each: each is not subject)
        if subject and (reason in (None, "multiple") or _is_located(subject)):
            hints = find_object_hints(
                subject.best, self.verifier.pyramid, compute_visible_fraction(subject.best)
            )
        else:
            hints = find_image_hints(self.verifier.pyramid)
        matches = rank_matches(self.verifier, self.search, locations, self.allowed, limit)
        return ClassificationResult(matches, reason, hints)

    def build_detection(self) -> DetectionResult:
        objects, candidates = [], []
        for location in self.search.locations:
            best, score = location.best, location.probabilities[0]
            if (reason := self._get_rejection_reason(location)) is None:
                objects.append(build_match(self.verifier, best, score))
            elif best.matched_fraction >= MIN_LOCATED_MATCH and self._is_allowed(best):
                candidates.append((build_match(self.verifier, best, score), reason))
        return DetectionResult(objects, candidates)

    def _select_subject(self) -> tuple[Location | None, Reason | None]:
        """Return the location that a classification is about, and why it has no label."""
        locations, pyramid = self.search.locations, self.verifier.pyramid
        if not locations:
            return None, "unknown"
        reasons = {each: self._get_rejection_reason(each) for each in locations}
        accepted = [each for each in locations if reasons[each] is None]
        if not accepted:
            return locations[0], reasons[locations[0]]
        saliences = {each: compute_salience(each.best.outline, pyramid) for each in locations}
        subject = max(accepted, key=saliences.__getitem__)
        for other in filter(_is_located, locations):  # such as an unenrolled product before a shelf of others
            if saliences[other] > MIN_DOMINANCE * saliences[subject] and not compute_overlap_area(
                other.best.outline, subject.best.outline
            ):
                return other, reasons[other]
        classes = {
            self.verifier.index.get_class(each.best.row)
            for each in accepted
            if MIN_DOMINANCE * saliences[each] >= saliences[subject]
        }
        return subject, "multiple" if len(classes) > 1 else None

    def _get_rejection_reason(self, location: Location) -> Reason | None:
        best, options = location.best, self.options
        if location.probabilities[0] < (
            DEFAULT_MIN_SCORE if options.min_score is None else options.min_score
        ):
            runner_up_probability = sum(location.probabilities[1:])
            return "ambiguous" if runner_up_probability > MIN_AMBIGUOUS_PROBABILITY else "unknown"
        if any(
            each > MAX_RUNNER_UP_RATIO * location.probabilities[0] > MIN_AMBIGUOUS_PROBABILITY
            for each in location.probabilities[1:]
        ):
            return "ambiguous"
        if not self._is_allowed(best):
            return "unknown"
        index = self.verifier.index
        if best.is_mirrored and not (
            self.settings.allow_mirror or is_mirror_symmetric(index, index.get_class(best.row))
        ):
            return "mirrored"
        is_visible = (
            not options.min_visible_fraction or compute_visible_fraction(best) >= options.min_visible_fraction
        )
        return None if is_visible and self._is_in_range(best) else "out_of_range"

    def _is_allowed(self, result: VerificationResult) -> bool:
        return self.allowed is None or bool(self.allowed.row_mask[result.row])

    def _is_in_range(self, result: VerificationResult) -> bool:
        limits, verifier = self.settings, self.verifier
        if not (limits.min_scale or limits.max_scale or limits.max_stretch):
            return True
        transform = to_uploaded_transform(verifier, result.row, result.transform)
        x, y = transform_points(
            invert_transform(transform) @ verifier.pyramid.to_upload, result.outline
        ).mean(0)
        major_scale, minor_scale = map(abs, compute_local_scales(transform, x, y))
        scale, stretch = math.sqrt(major_scale * minor_scale), major_scale / minor_scale
        is_scale_in_range = (limits.min_scale or 0) <= scale <= (limits.max_scale or math.inf)
        return is_scale_in_range and stretch <= (limits.max_stretch or math.inf)


def _is_located(location: Location) -> bool:
    return location.best.logit > MIN_PLAUSIBLE_LOGIT or location.best.matched_fraction >= MIN_LOCATED_MATCH
