"""Verifies pose hypotheses against one query, each at most once."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from service.numeric.geometry import compute_area, compute_overlap_area, transform_points
from service.numeric.types import Floats
from service.recognition.robust.global_features.records import get_outline
from service.recognition.robust.pyramid import ImagePyramid
from service.recognition.robust.registration.alignment import Alignment, align_template
from service.recognition.robust.registration.pose import PoseHypothesis
from service.recognition.robust.registration.template import Template
from service.recognition.robust.registration.template_store import TemplateStore
from service.recognition.robust.retrieval.example_index import ExampleIndex
from service.recognition.robust.retrieval.families import FamilyIndex
from service.recognition.robust.verification.comparison import METRIC_NAMES, compare_aligned
from service.recognition.robust.verification.competition import Competition
from service.recognition.robust.verification.model import DecisionModel
from service.recognition.robust.verification.result import CONFIDENT_LOGIT, VerificationResult

SAME_POSE_TOLERANCE = 0.05  # of the outline's size
MIN_CORRELATION, MIN_PARTIAL_CORRELATION = 0.36, 0.16  # of an alignment that is worth measuring
# How far an alignment may correlate below another's: the second is a fraction of what that one lacks.
MIN_CORRELATION_DEFICIT, RELATIVE_CORRELATION_DEFICIT = 0.1, 0.55
CONFIDENT_DEFICIT_FACTOR = 0.55  # if that one is a confident match
MIN_CORRELATION_GAIN = 0.01  # for another pose of an example that has matched
MIN_DOMINANT_CENTRE = 0.5  # matched; with less, a result may be a background around the object
MIN_COMPETITOR_OVERLAP = 0.6  # of an outline
SUBJECT_ALLOWANCE = 2.0  # by which a full image's logit may exceed its subject's
MIN_SCENE_FRAME_OUTSIDE = 0.7
MIN_SURROUND_MATCHED = 0.4  # above which the subject's surroundings move with it, and so are compared too


@dataclass
class Catalogue:
    """All that a collection offers to a search."""

    index: ExampleIndex
    templates: TemplateStore
    families: FamilyIndex
    model: DecisionModel

    def load_templates(self, row: int) -> list[Template]:
        example = self.index.example_by_row[row]
        return self.templates.load_templates(example.id, (self.index.records[each] for each in example.rows))


@dataclass
class _Attempt:
    hypothesis: PoseHypothesis
    outlines: list[Floats]  # where the hypothesis started, and where alignment moved it
    alignment: Alignment | None  # of the example's subject
    result: VerificationResult | None = None


class Verifier:
    def __init__(self, catalogue: Catalogue, pyramid: ImagePyramid) -> None:
        self.catalogue, self.index, self.pyramid = catalogue, catalogue.index, pyramid
        self.competition = Competition()
        self._attempts: defaultdict[int, list[_Attempt]] = defaultdict(list)
        self._subjects: list[VerificationResult] = []

    def verify(self, hypothesis: PoseHypothesis) -> VerificationResult | None:
        """Return None if the example does not align, is clearly beaten, or has been deleted meanwhile."""
        return self._measure(self._align(hypothesis))

    def verify_best(self, hypotheses: Iterable[PoseHypothesis], limit: int) -> list[VerificationResult]:
        """Align all, which costs a fifth of the measurements, and return at most `limit` of the best."""
        attempts = sorted(
            map(self._align, hypotheses),
            key=lambda each: -each.alignment.correlation if each.alignment else 0,
        )
        return list(islice(filter(None, map(self._measure, attempts)), limit))

    def has_verified(self, hypothesis: PoseHypothesis) -> bool:
        return self._find_attempt(hypothesis) is not None

    def _find_attempt(self, hypothesis: PoseHypothesis) -> _Attempt | None:
        if not (attempts := self._attempts.get(hypothesis.row)):
            return None
        outline = self._project_outline(hypothesis)
        tolerance = SAME_POSE_TOLERANCE * math.sqrt(compute_area(outline))
        return next(
            (
                each
                for each in reversed(attempts)
                if any(np.abs(other - outline).max() < tolerance for other in each.outlines)
            ),
            None,
        )

    def _project_outline(self, hypothesis: PoseHypothesis) -> Floats:
        return transform_points(hypothesis.transform, get_outline(self.index.records[hypothesis.row]))

    def _align(self, hypothesis: PoseHypothesis) -> _Attempt:
        attempt = self._find_attempt(hypothesis)
        if attempt and (attempt.alignment or attempt.hypothesis.is_partial >= hypothesis.is_partial):
            return attempt
        attempt = _Attempt(hypothesis, [self._project_outline(hypothesis)], None)
        if templates := self.catalogue.load_templates(hypothesis.row):
            min_correlation = MIN_PARTIAL_CORRELATION if hypothesis.is_partial else MIN_CORRELATION
            attempt.alignment = align_template(
                templates[0], self.pyramid, hypothesis.transform, min_correlation
            )
        if attempt.alignment:
            aligned = hypothesis._replace(transform=attempt.alignment.transform)
            attempt.outlines.append(self._project_outline(aligned))
            earlier = self._find_attempt(aligned)
            if (
                earlier
                and earlier.alignment
                and earlier.alignment.correlation + MIN_CORRELATION_GAIN > attempt.alignment.correlation
            ):
                earlier.outlines.append(attempt.outlines[0])
                return earlier
        self._attempts[hypothesis.row].append(attempt)
        return attempt

    def _measure(self, attempt: _Attempt) -> VerificationResult | None:
        """The subject must match, so that an example's background alone is never a match."""
        hypothesis, alignment = attempt.hypothesis, attempt.alignment
        if (
            attempt.result
            or alignment is None
            or any(_is_dominant(each, hypothesis.row, alignment) for each in self._subjects)
        ):
            return attempt.result
        attempt.result = subject = self._compare(hypothesis, alignment)
        self._subjects.append(subject)
        if subject.comparison.surround.surround_matched >= MIN_SURROUND_MATCHED:
            for template in self.catalogue.load_templates(hypothesis.row)[1:]:
                if alignment := align_template(template, self.pyramid, subject.transform, MIN_CORRELATION):
                    attempt.result = self._compare(hypothesis, alignment, self._compute_max_logit(subject))
        return attempt.result

    def _compute_max_logit(self, subject: VerificationResult) -> float:
        """Matching surroundings may be a background, so they are no evidence for the subject.

        They may make up for a poor subject only if they end inside the query, as an object does.
        """
        metrics, surround = subject.comparison.metrics.copy(), subject.comparison.surround
        metrics[METRIC_NAMES.index("surround_matched")] = 0
        is_scene = surround.frame_outside > MIN_SCENE_FRAME_OUTSIDE
        return self.catalogue.model.compute_lone_logit(metrics) + (0 if is_scene else SUBJECT_ALLOWANCE)

    def _compare(
        self, hypothesis: PoseHypothesis, alignment: Alignment, max_logit: float = math.inf
    ) -> VerificationResult:
        variability = self.index.get_variability(self.index.get_class(hypothesis.row))
        comparison = compare_aligned(alignment, self.pyramid, variability, hypothesis.support)
        logit = self.catalogue.model.compute_lone_logit(comparison.metrics)
        return VerificationResult(hypothesis.row, comparison, logit, max_logit)


def _is_dominant(result: VerificationResult, row: int, alignment: Alignment) -> bool:
    """Return whether `result` correlates far better than `alignment`, at the same location."""
    if result.centre_matched < MIN_DOMINANT_CENTRE or result.is_mirrored > alignment.is_mirrored:
        return False
    correlation, is_confident = result.comparison.alignment.correlation, result.logit > CONFIDENT_LOGIT
    deficit = max(MIN_CORRELATION_DEFICIT, RELATIVE_CORRELATION_DEFICIT * (1 - correlation))
    if is_confident:
        is_same = result.row == row and result.is_mirrored == alignment.is_mirrored
        deficit = -MIN_CORRELATION_GAIN if is_same else CONFIDENT_DEFICIT_FACTOR * deficit
    if alignment.correlation >= correlation - deficit or alignment.is_simpler_than(
        result.comparison.alignment
    ):
        return False
    outline = alignment.outline
    area = max(compute_area(outline), 0 if is_confident else compute_area(result.outline))
    return compute_overlap_area(result.outline, outline) > MIN_COMPETITOR_OVERLAP * area
