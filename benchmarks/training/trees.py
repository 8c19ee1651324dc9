"""Fits gradient-boosted trees that are monotonic in each input that has a direction."""

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from service.numeric.types import Array, Floats

TREE_COUNT, LEAF_COUNT, LEARNING_RATE = 500, 14, 0.07
L2_PENALTY, INPUT_FRACTION, BIN_COUNT = 5.0, 0.2, 63

# More of these never lowers the probability, and more of those never raises it. The rest are conditions.
INCREASING = (
    "matched",
    "correlation",
    "log_z_score",
    "log_support",
    "smooth_signal",
    "hull_fraction",
    "in_frame_fraction",
)
DECREASING = (
    *("replaced", "lost", "added", "conflict", "worst_window", "hue_rotation", "change", "gain_spread"),
    *(
        "white_shift",
        "differing_fraction",
        "removed",
        "exchanged",
        "strength",
        "bounded_area",
        "recoloured_area",
        "residual",
        "extra_marks",
    ),
    *(
        "shared_fraction",
        "peak",
        "isolation",
        "mass",
        "_unmatched",
        "ratio",
        "excess",
        "deficit",
        "perspective",
        "is_inverted",
        "log_stretch",
        "flow_magnitude",
    ),
)


def fit_trees(
    inputs: Floats, targets: Array, weights: Floats, names: Sequence[str]
) -> HistGradientBoostingClassifier:
    return HistGradientBoostingClassifier(
        max_iter=TREE_COUNT,
        max_leaf_nodes=LEAF_COUNT,
        learning_rate=LEARNING_RATE,
        l2_regularization=L2_PENALTY,
        max_features=INPUT_FRACTION,
        max_bins=BIN_COUNT,
        monotonic_cst=[-1 if name.endswith(DECREASING) else int(name.endswith(INCREASING)) for name in names],
        early_stopping=False,
        random_state=0,
    ).fit(inputs, targets, sample_weight=weights)


def export_trees(
    classifier: HistGradientBoostingClassifier, scale: float, offset: float
) -> tuple[Array, Floats, Array]:
    """Return the trees' arrays of `DecisionModel`, for `scale` times the classifier's logit plus `offset`."""
    shape = TREE_COUNT, 2 * LEAF_COUNT - 1
    inputs, values = np.full(shape, -1, np.int8), np.zeros(shape, np.float32)
    children = np.zeros((*shape, 2), np.uint8)
    baseline = (scale * classifier._baseline_prediction.item() + offset) / TREE_COUNT
    for tree, (predictor,) in enumerate(classifier._predictors):
        nodes = predictor.nodes
        inputs[tree, : len(nodes)] = np.where(nodes["is_leaf"], -1, nodes["feature_idx"])
        values[tree, : len(nodes)] = np.where(
            nodes["is_leaf"], scale * nodes["value"] + baseline, nodes["num_threshold"]
        )
        children[tree, : len(nodes)] = np.column_stack([nodes["left"], nodes["right"]])
    return inputs, values, children
