"""The order of the searches, cheapest first, and every early exit."""

from collections.abc import Iterator
from typing import NamedTuple

from service.numeric.geometry import (
    simplify_polygon,
)
from service.numeric.types import Array
from service.recognition.robust.global_features.descriptor import (
    compute_global_descriptor,
    compute_silhouette_descriptors,
)
from service.recognition.robust.local_matching.matcher import (
    COARSE_SCALE,
    DETECT_SCALE,
    FINE_SCALE,
    SearchScale,
    generate_proposals,
)
from service.recognition.robust.pipeline.disambiguation import Location
from service.recognition.robust.pipeline.global_search import (
    Retrieval,
    SearchResult,
    run_global_search,
)
from service.recognition.robust.pipeline.local_search import verify_proposals
from service.recognition.robust.pipeline.remainder import build_object_window, find_unexplained_area
from service.recognition.robust.pipeline.search_state import SearchState
from service.recognition.robust.pipeline.verifier import Verifier
from service.recognition.robust.retrieval.example_index import ClassFilter
from service.recognition.robust.segmentation.contours import find_contour_regions
from service.recognition.robust.segmentation.edges import find_edge_region
from service.recognition.robust.segmentation.quadrilateral import find_quadrilateral
from service.recognition.robust.segmentation.region import Region, build_full_image_region
from service.recognition.robust.segmentation.segmenter import Segmenter
from service.recognition.robust.segmentation.sheet import find_print_region

LIKELY_PROBABILITY = 0.6  # at which it needs no finer local search
MIN_CLASSIFY_REGION_AREA = 0.02  # of the image
QUADRILATERAL_TOLERANCE = 0.08
MIN_WINDOW_FRACTION = 0.25  # of the fine scale, which a smaller object gets too


class _Budget(NamedTuple):
    region_count: int
    proposal_count: int
    max_failures: int


CLASSIFY_BUDGET, DETECT_BUDGET = _Budget(3, 12, 3), _Budget(120, 300, 80)


class CascadeResult(NamedTuple):
    locations: list[Location]  # the most probable first
    retrievals: list[Retrieval]


class Cascade:
    """One query's search."""

    def __init__(
        self, verifier: Verifier, allowed: ClassFilter | None, *, is_detecting: bool, allow_mirror: bool
    ) -> None:
        self._verifier, self._pyramid, self._allowed = verifier, verifier.pyramid, allowed
        self._is_detecting, self._allow_mirror = is_detecting, allow_mirror
        self._budget = DETECT_BUDGET if is_detecting else CLASSIFY_BUDGET
        self._segmenter = Segmenter(self._pyramid)
        self._state = SearchState(verifier, allowed, is_detecting=is_detecting)

    def run(self) -> CascadeResult:
        if not (self._search_whole_object() or self._search_regions()):
            if self._is_detecting:
                self._search_local_features(DETECT_SCALE, self._pyramid.mask)
            elif not self._search_clutter():
                self._search_remainder()
        return CascadeResult(self._state.list_locations(), self._state.retrievals)

    def _search_clutter(self) -> bool:
        """Once a subject is located, only its window is searched. Return whether the search is complete."""
        mask = self._pyramid.mask
        if self._state.find_located_outline() is None and self._search_local_features(COARSE_SCALE, mask):
            return True
        if mask is not None or (outline := self._state.find_located_outline()) is None:
            return self._search_local_features(FINE_SCALE, mask)
        mask, fraction = build_object_window(outline, self._pyramid)
        return self._search_local_features(FINE_SCALE.shrink(max(fraction, MIN_WINDOW_FRACTION)), mask)

    def _search_remainder(self) -> None:
        """The last resorts: a straight-edged object with few features, or one in a matched background."""
        if (
            self._state.find_located_outline() is None
            and (corners := find_quadrilateral(self._pyramid)) is not None
        ):
            self._search_region(Region(corners))
        if (
            not self._state.get_accepted_hulls()
            and (mask := find_unexplained_area(self._state.verifications, self._pyramid)) is not None
            and not self._search_local_features(COARSE_SCALE, mask)
        ):
            self._search_local_features(FINE_SCALE, mask)

    def _search_whole_object(self) -> bool:
        """One object on a uniform background, or filling the image. Return whether the search is complete."""
        for region, result in self._generate_whole_object_results():
            self._state.add_result(result)
            if self._state.is_explained(region.hull):
                return True
        return False

    def _generate_whole_object_results(self) -> Iterator[tuple[Region, SearchResult]]:
        pyramid, background, is_noisy = self._pyramid, self._segmenter.background, self._segmenter.is_noisy
        region_count = 0
        for region_count, region in enumerate(self._segmenter.propose_regions(), 1):
            descriptor = compute_global_descriptor(pyramid, region)
            yield region, run_global_search(self._verifier, descriptor, self._allowed, is_noisy=is_noisy)
            if is_noisy and region_count == 1:
                yield (
                    region,
                    run_global_search(self._verifier, descriptor, self._allowed, is_noisy=True, is_wide=True),
                )
            assert background is not None
            colour = background.evaluate_at_centroid(region.hull, pyramid.width, pyramid.height)
            for silhouette in compute_silhouette_descriptors(pyramid, region, colour):
                yield region, run_global_search(self._verifier, silhouette, self._allowed, is_noisy=is_noisy)
        if pyramid.mask is None and not is_noisy and (bounded := find_edge_region(pyramid)):
            descriptor = compute_global_descriptor(pyramid, bounded)
            yield bounded, run_global_search(self._verifier, descriptor, self._allowed)
            in_grey = descriptor.copy()
            in_grey["has_colour"] = False  # a strong cast outweighs the chroma of thin lines
            yield bounded, run_global_search(self._verifier, in_grey, self._allowed)
        if pyramid.mask is None:
            region = build_full_image_region(pyramid)
            yield (
                region,
                run_global_search(self._verifier, compute_global_descriptor(pyramid, region), self._allowed),
            )

    def _search_regions(self) -> bool:
        """Connected components and bounded regions. Return whether the search is complete."""
        min_area = 0 if self._is_detecting else MIN_CLASSIFY_REGION_AREA
        contours = [
            each.region for each in find_contour_regions(self._pyramid) if each.area_fraction >= min_area
        ]
        is_explained = False
        for region in self._segmenter.split_components() + contours[: self._budget.region_count]:
            if self._state.is_covered(region.hull) or self._state.is_minor(region.hull):
                continue
            outline = simplify_polygon(region.hull, QUADRILATERAL_TOLERANCE)
            self._search_region(Region(outline))
            if len(outline) == 4:
                if not self._state.is_covered(outline) and (
                    printed := find_print_region(self._pyramid, outline)
                ):
                    self._search_region(printed)
                is_explained |= self._state.is_central(outline) and self._state.is_explained(
                    outline, is_object=True
                )
        return not self._is_detecting and (is_explained or self._state.has_subject())

    def _search_region(self, region: Region) -> None:
        descriptor = compute_global_descriptor(self._pyramid, region)
        self._state.add_result(run_global_search(self._verifier, descriptor, self._allowed))

    def _search_local_features(self, scale: SearchScale, mask: Array | None) -> bool:
        """Return whether the search is complete."""
        if (local_index := self._verifier.index.local_index) is None:
            return False
        for proposals in generate_proposals(
            local_index,
            self._pyramid,
            scale,
            limit=self._budget.proposal_count,
            mask=mask,
            class_mask=self._allowed.class_mask if self._allowed else None,
            allow_mirror=self._allow_mirror,
        ):
            results = verify_proposals(
                self._verifier, proposals, self._state.get_accepted_hulls(), self._budget.max_failures
            )
            self._state.add_result(SearchResult(results, []))
            if not self._is_detecting and self._state.has_subject(LIKELY_PROBABILITY):
                return True
        return False
