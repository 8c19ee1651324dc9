"""Fits the decision model by weighted maximum likelihood, so that its output is calibrated."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy.special import expit

from benchmarks.training.networks import fit_networks
from benchmarks.training.samples import LocationSample, QuerySample, select_training_locations
from benchmarks.training.trees import export_trees, fit_trees
from service.recognition.robust.verification.comparison import METRIC_NAMES
from service.recognition.robust.verification.competition import CompetitionMetrics
from service.recognition.robust.verification.model import DecisionModel

NETWORK_WEIGHT = 0.5  # of the logit; the rest is the trees'
# Nearly half of the samples are not enrolled, and about a quarter of users' queries.
PRIOR_LOG_ODDS = 0.6
# Few real photographs show these kinds, so their generated sets count more.
SCARCE_SET_NAMES, SCARCE_WEIGHT = ("solids", "emblems", "crops", "decks", "covered"), 1.5
REAL_WEIGHT = 2.0  # of a real query or a retake of it, relative to a generated one
# Generated sets show an unenrolled variant of a lone class far more often than users do.
VARIANT_SET_NAMES, LONE_VARIANT_WEIGHT = ("marked", "coded", "colourways", "layout", "boxes", "series"), 0.4
# A false accept under good conditions is avoidable, so it costs more.
CLEAN_SET_PREFIXES, CLEAN_UNKNOWN_WEIGHT = ("studio", "synthetic", "scenes"), 10.0

INPUT_NAMES = (*METRIC_NAMES, *CompetitionMetrics._fields)


def fit_model(samples: Sequence[QuerySample], real_names: Collection[str]) -> DecisionModel:
    rows = [
        (metrics, is_correct, _compute_weight(sample, location, real_names))
        for sample in samples
        for location in select_training_locations(sample)
        for metrics, is_correct in zip(*location, strict=True)
    ]
    inputs, targets, weights = map(np.array, zip(*rows, strict=True))
    trees, network = fit_trees(inputs, targets, weights, INPUT_NAMES), fit_networks(inputs, targets, weights)
    arrays = export_trees(trees, 1 - NETWORK_WEIGHT, NETWORK_WEIGHT * network.output_bias + PRIOR_LOG_ODDS)
    model = DecisionModel(
        *arrays, network.input_range, network.weights, NETWORK_WEIGHT * network.output_weights
    )
    # The export reads private attributes of scikit-learn, and a calibrated model predicts the base rate.
    predicted = np.average(expit(model.compute_logits(inputs) - PRIOR_LOG_ODDS), weights=weights)
    np.testing.assert_allclose(predicted, np.average(targets, weights=weights), atol=0.02)
    return model


def _compute_weight(sample: QuerySample, location: LocationSample, real_names: Collection[str]) -> float:
    if sample.set_name in real_names:
        return REAL_WEIGHT
    if sample.set_name in SCARCE_SET_NAMES:
        return SCARCE_WEIGHT
    if sample.is_enrolled:
        return 1.0
    if sample.set_name.startswith(CLEAN_SET_PREFIXES):
        return CLEAN_UNKNOWN_WEIGHT
    return LONE_VARIANT_WEIGHT if sample.set_name in VARIANT_SET_NAMES and len(location.metrics) == 1 else 1.0
