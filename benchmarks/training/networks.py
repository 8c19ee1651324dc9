"""Fits a few networks of one hidden layer, and merges them into one wide layer."""

from typing import NamedTuple

import numpy as np
from sklearn.neural_network import MLPClassifier

from service.numeric.types import Array, Floats

NETWORK_COUNT, UNIT_COUNT = 4, 64
EPOCH_COUNT, BATCH_SIZE, LEARNING_RATE, L2_PENALTY = 30, 256, 0.003, 0.03
INPUT_NOISE, INPUT_LIMIT = 0.15, 4.0  # standard deviations; the noise keeps a network off any one input


class Network(NamedTuple):
    """The first three are as in `DecisionModel`."""

    input_range: Floats
    weights: Floats
    output_weights: Floats
    output_bias: float


def fit_networks(inputs: Floats, targets: Array, weights: Floats) -> Network:
    """Return the mean of the networks' logits."""
    mean, std = inputs.mean(0), inputs.std(0) + 1e-3
    scores = ((inputs - mean) / std).clip(-INPUT_LIMIT, INPUT_LIMIT).astype(np.float32)
    networks = [_fit_network(scores, targets, weights, seed) for seed in range(NETWORK_COUNT)]
    hidden = np.hstack([each.coefs_[0] for each in networks]) / std[:, None]
    biases = np.hstack([each.intercepts_[0] for each in networks]) - mean @ hidden
    return Network(
        np.array([mean - INPUT_LIMIT * std, mean + INPUT_LIMIT * std], np.float32),
        np.vstack([hidden, biases]).astype(np.float32),
        np.hstack([each.coefs_[1][:, 0] for each in networks]) / NETWORK_COUNT,
        float(np.mean([each.intercepts_[1] for each in networks])),
    )


def _fit_network(scores: Floats, targets: Array, weights: Floats, seed: int) -> MLPClassifier:
    rng = np.random.default_rng(seed)
    network = MLPClassifier(
        (UNIT_COUNT,),
        alpha=L2_PENALTY,
        batch_size=BATCH_SIZE,
        learning_rate_init=LEARNING_RATE,
        random_state=seed,
    )
    for epoch in range(1, EPOCH_COUNT + 1):
        noisy = scores + INPUT_NOISE * rng.standard_normal(scores.shape, np.float32)
        network.partial_fit(noisy, targets, classes=[False, True], sample_weight=weights / weights.mean())
        # scikit-learn has no schedule for Adam.
        network._optimizer.learning_rate_init = LEARNING_RATE * (1 - epoch / EPOCH_COUNT)
    return network
