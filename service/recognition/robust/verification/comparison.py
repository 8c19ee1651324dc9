"""Every measurement of one aligned template against the query, as the vector that the model reads."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from service.numeric.geometry import build_rectangle, compute_overlap_area
from service.numeric.types import Floats
from service.recognition.robust.pyramid import ImagePyramid, compute_grid_step
from service.recognition.robust.registration.alignment import Alignment
from service.recognition.robust.registration.pose import compute_depth_variation
from service.recognition.robust.segmentation.contours import compute_edge_support
from service.recognition.robust.verification.aligned_pair import (
    GRADIENT_NOISE_GAINS,
    AlignedPair,
    build_aligned_pair,
)
from service.recognition.robust.verification.anomaly import Anomaly, AnomalyMetrics, find_anomaly
from service.recognition.robust.verification.colour import ColourMetrics
from service.recognition.robust.verification.coverage import Coverage, CoverageMetrics, measure_coverage
from service.recognition.robust.verification.differences import (
    DifferenceMetrics,
    Differences,
    find_differences,
)
from service.recognition.robust.verification.figure import FigureMetrics, compare_figure
from service.recognition.robust.verification.photometric import (
    Prediction,
    ToneMetrics,
    predict_query,
)
from service.recognition.robust.verification.structure import Structure, StructureMetrics, compare_structure
from service.recognition.robust.verification.surround import SurroundMetrics, compare_surround

EDGE_STEP = 1.5  # grid pixels to a pixel of the level on which the outline's edge is measured
NOISE_UNIT = 0.01
MAX_RESOLVED_STEP = 1.5  # source pixels to a grid pixel, beyond which the grid shows no more


class ViewMetrics(NamedTuple):
    """The conditions under which the other measurements were made."""

    in_frame_fraction: float
    log_resolution: float
    log_noise: float
    blur: float
    flow_magnitude: float
    log_stretch: float
    is_inverted: float
    class_variability: float  # how much the class's own examples differ; 0 for a single example
    log_support: float  # of the local feature matches that proposed the pose; 0 if none did
    has_support: float
    has_margin: float
    is_full_image: float
    perspective: float  # the relative variation of depth over the grid
    # An example that fills the query, with no edge around it, may be a scene rather than an object.
    query_coverage: float
    outline_edge: float


METRIC_NAMES = (
    *(f"{scale}_{name}" for scale in ("fine", "medium", "coarse") for name in StructureMetrics._fields),
    *CoverageMetrics._fields,
    *ToneMetrics._fields,
    *ColourMetrics._fields,
    *FigureMetrics._fields,
    *DifferenceMetrics._fields,
    *AnomalyMetrics._fields,
    *SurroundMetrics._fields,
    *ViewMetrics._fields,
)


@dataclass(frozen=True, eq=False)
class Comparison:
    alignment: Alignment
    pair: AlignedPair
    structures: list[Structure]  # levels 0 to 2
    coverage: Coverage
    prediction: Prediction
    differences: Differences
    anomaly: Anomaly
    surround: SurroundMetrics
    metrics: Floats  # in the order of METRIC_NAMES


def compare_aligned(
    alignment: Alignment, pyramid: ImagePyramid, class_variability: float, support: float
) -> Comparison:
    pair = build_aligned_pair(alignment, pyramid)
    structures = [compare_structure(pair, level) for level in range(len(pair.query))]
    coverage = measure_coverage(structures[1].maps, pair.depth)
    prediction = predict_query(pair, structures[1])
    differences = find_differences(pair, prediction, structures[0].maps)
    noise_variance = pair.template_noise_std**2 + (pair.query_noise_std / structures[0].gain) ** 2
    anomaly = find_anomaly(structures[0], GRADIENT_NOISE_GAINS[0] * noise_variance)
    surround = compare_surround(alignment.template.surround, pyramid, alignment.transform)
    groups = (
        *(structure.metrics for structure in structures),
        coverage.metrics,
        prediction.tone_metrics,
        prediction.colour_metrics,
        compare_figure(pair, alignment.template),
        differences.metrics,
        anomaly.metrics,
        surround,
        _measure_view(alignment, pyramid, pair, class_variability, support),
    )
    metrics = np.array([value for group in groups for value in group], np.float32)
    return Comparison(
        alignment, pair, structures, coverage, prediction, differences, anomaly, surround, metrics
    )


def _measure_view(
    alignment: Alignment, pyramid: ImagePyramid, pair: AlignedPair, class_variability: float, support: float
) -> ViewMetrics:
    template, outline = alignment.template, alignment.outline
    level = pyramid.select_level(EDGE_STEP * compute_grid_step(alignment.to_image, template.shape))
    step = min(compute_grid_step(alignment.to_image, template.shape), template.step, MAX_RESOLVED_STEP)
    return ViewMetrics(
        pair.in_frame_fraction,
        math.log(step),
        math.log1p((math.hypot(template.noise_std, alignment.noise_std) / NOISE_UNIT) ** 2),
        abs(pair.relative_blur),
        math.sqrt(pair.flow_magnitude),
        alignment.log_stretch,
        float(alignment.is_inverted),
        class_variability,
        math.log1p(support),
        float(support > 0),
        float(pair.has_margin),
        float(template.is_full_image),
        compute_depth_variation(alignment.to_image, template.shape),
        compute_overlap_area(outline, build_rectangle(pyramid.width, pyramid.height))
        / (pyramid.width * pyramid.height),
        compute_edge_support(
            np.atleast_3d(pyramid.get_level(level, colour=False)),
            np.rint(outline / 2**level).astype(np.int32),
        ),
    )
