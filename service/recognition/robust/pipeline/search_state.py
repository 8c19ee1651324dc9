"""What a query's searches have found so far, grouped into locations and decided."""

from service.numeric.geometry import (
    compute_area,
    compute_overlap_area,
)
from service.numeric.types import Floats
from service.recognition.robust.pipeline.disambiguation import Location, decide_location, group_by_location
from service.recognition.robust.pipeline.global_search import (
    MIN_PROMISING_MATCH,
    Retrieval,
    SearchResult,
    is_uncontested,
)
from service.recognition.robust.pipeline.near_duplicates import verify_near_duplicates
from service.recognition.robust.pipeline.salience import (
    MIN_DOMINANCE,
    compute_centre_distance,
    compute_salience,
)
from service.recognition.robust.pipeline.verifier import Verifier
from service.recognition.robust.retrieval.example_index import ClassFilter
from service.recognition.robust.verification.result import VerificationResult

CONFIDENT_PROBABILITY = 0.9  # at which a location needs no further search
MIN_EXPLAINED_MATCH, MIN_EXPLAINED_CENTRE = 0.75, 0.65  # matched fractions of a rejected near-duplicate
MIN_EXPLAINED_AREA = 0.7  # of the region that it must cover for the search to end
MIN_PROMISING_LOGIT = -3.0  # above this or MIN_PROMISING_MATCH, near-duplicates are verified
MIN_UNCONTESTED_LOGIT = 4.5  # above which a clear winner of the retrieval needs no near-duplicate search
MAX_EXPANSION_COUNT = 2  # at one location
MAX_SUBJECT_DISTANCE = 0.1  # in image sizes, from the centre to an object that ends the search
MAX_PERIPHERAL_IN_FRAME, MIN_PERIPHERAL_DISTANCE = 0.9, 0.2  # the second in image sizes, from the centre
MIN_WINDOW_MATCH, MIN_WINDOW_AREA = 0.35, 0.05  # of a subject's texture and its centre's; of the image
MIN_COVERED_FRACTION = 0.6  # of a region, by an accepted object


class SearchState:
    def __init__(self, verifier: Verifier, allowed: ClassFilter | None, *, is_detecting: bool) -> None:
        self._verifier, self._pyramid, self._allowed = verifier, verifier.pyramid, allowed
        self._is_detecting = is_detecting
        self.verifications: list[VerificationResult] = []
        self.retrievals: list[Retrieval] = []
        self._expanded: set[VerificationResult] = set()
        self._locations: dict[tuple[VerificationResult, ...], Location] = {}

    def list_locations(self) -> list[Location]:
        """The most probable comes first."""
        return sorted(self._locations.values(), key=lambda each: -each.probabilities[0])

    def add_result(self, result: SearchResult) -> None:
        """Verify the near-duplicates of each location's best result, and decide the changed locations."""
        self.retrievals += result.retrievals
        new = [
            each
            for each in dict.fromkeys(result.verifications)
            if each not in self.verifications and not self._is_peripheral(each)
        ]
        if not new:
            return
        self.verifications += new
        if self._allowed is None and any(
            is_uncontested(self._verifier.index, each) for each in result.retrievals
        ):
            self._expanded.update(each for each in result.verifications if each.logit > MIN_UNCONTESTED_LOGIT)
        groups = group_by_location(self.verifications)
        for _ in range(MAX_EXPANSION_COUNT):
            leaders = [each[0] for each in groups if each[0] not in self._expanded and _is_promising(each[0])]
            self._expanded.update(leaders)
            if not (
                competitors := [
                    each for leader in leaders for each in verify_near_duplicates(self._verifier, leader)
                ]
            ):
                break
            self.verifications += competitors
            groups = group_by_location(self.verifications)
        self._locations = {
            key: self._locations.get(key) or decide_location(self._verifier, key)
            for key in map(tuple, groups)
        }

    def get_accepted_hulls(self) -> list[Floats]:
        return [
            each.best.matched_hull
            for each in self._locations.values()
            if each.probabilities[0] >= CONFIDENT_PROBABILITY
        ]

    def has_subject(self, min_probability: float = CONFIDENT_PROBABILITY) -> bool:
        return any(
            each.probabilities[0] >= min_probability and self.is_central(each.best.outline)
            for each in self._locations.values()
        )

    def find_located_outline(self) -> Floats | None:
        """Return the largest outline around the image's centre in which some class partly matches."""
        min_area = MIN_WINDOW_AREA * self._pyramid.width * self._pyramid.height
        outlines = (
            each.best.outline
            for each in self._locations.values()
            if min(each.best.matched_fraction, each.best.centre_matched) >= MIN_WINDOW_MATCH
            and compute_area(each.best.outline) >= min_area
            and compute_centre_distance(each.best.outline, self._pyramid) < 0
        )
        return max(outlines, key=compute_area, default=None)

    def is_explained(self, hull: Floats, *, is_object: bool = False) -> bool:
        """Return whether an accepted object accounts for a region.

        If the region surely `is_object`, a rejected near-duplicate does too.
        """
        return any(
            (each.probabilities[0] >= CONFIDENT_PROBABILITY or (is_object and _is_near_duplicate(each.best)))
            and compute_overlap_area(each.best.outline, hull) > MIN_EXPLAINED_AREA * compute_area(hull)
            for each in self._locations.values()
        )

    def is_covered(self, hull: Floats) -> bool:
        """Return whether an accepted object and the region are mostly the same."""
        area = compute_area(hull)
        return any(
            compute_overlap_area(hull, each) > MIN_COVERED_FRACTION * area
            for each in self.get_accepted_hulls()
        )

    def is_minor(self, hull: Floats) -> bool:
        """Return whether `classify` would ignore an object in this region, beside an accepted one."""
        if self._is_detecting or not (accepted := self.get_accepted_hulls()):
            return False
        salience = compute_salience(hull, self._pyramid)
        return any(compute_salience(each, self._pyramid) > MIN_DOMINANCE * salience for each in accepted)

    def is_central(self, hull: Floats) -> bool:
        return compute_centre_distance(hull, self._pyramid) <= MAX_SUBJECT_DISTANCE

    def _is_peripheral(self, result: VerificationResult) -> bool:
        """`classify` names the subject, and not a small object that the frame cuts off beside it."""
        if self._is_detecting or result.comparison.pair.in_frame_fraction > MAX_PERIPHERAL_IN_FRAME:
            return False
        return compute_centre_distance(result.matched_hull, self._pyramid) > MIN_PERIPHERAL_DISTANCE


def _is_near_duplicate(result: VerificationResult) -> bool:
    return result.matched_fraction >= MIN_EXPLAINED_MATCH and result.centre_matched >= MIN_EXPLAINED_CENTRE


def _is_promising(result: VerificationResult) -> bool:
    return result.matched_fraction > MIN_PROMISING_MATCH or result.logit > MIN_PROMISING_LOGIT
