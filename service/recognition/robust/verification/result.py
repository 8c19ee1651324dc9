"""The outcome of verifying one pose hypothesis."""

import math
from dataclasses import dataclass
from functools import cached_property

from service.numeric.geometry import transform_points
from service.numeric.types import Floats
from service.recognition.robust.verification.comparison import Comparison

CONFIDENT_LOGIT = 2.0  # above which a search stops trying alternatives


@dataclass(frozen=True, eq=False)
class VerificationResult:
    row: int  # of the example's first region record
    comparison: Comparison
    logit: float  # the log odds that it is correct, without regard to other classes
    max_logit: float = math.inf  # if the full image was compared: what its subject alone supports

    @property
    def transform(self) -> Floats:
        """The 3×3 map from the example's pixels to the query's."""
        return self.comparison.alignment.transform

    @property
    def outline(self) -> Floats:
        return self.comparison.alignment.outline

    @cached_property
    def matched_hull(self) -> Floats:
        """The part of the outline that matches."""
        hull = self.comparison.coverage.hull
        return self.outline if hull is None else transform_points(self.comparison.alignment.to_image, hull)

    @property
    def is_mirrored(self) -> bool:
        return self.comparison.alignment.is_mirrored

    @property
    def matched_fraction(self) -> float:
        return self.comparison.structures[1].metrics.matched

    @property
    def centre_matched(self) -> float:
        """An example's background around another object may match as much overall, but not here."""
        return self.comparison.coverage.metrics.centre_matched
