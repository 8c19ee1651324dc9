"""The fitted decision: gradient-boosted trees, averaged with small neural networks.

The trees are monotonic, and exact about clean images. The networks extrapolate better to new kinds of
objects. `benchmarks.training` writes their file.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats
from service.recognition.robust.verification.competition import CompetitionMetrics

MODEL_PATH = Path(__file__).with_name("model.npz")
NO_COMPETITION = np.array(CompetitionMetrics(), np.float32)


class DecisionModel(NamedTuple):
    """Its inputs are a comparison's metrics and then its competition's. Node 0 of each tree is the root."""

    inputs: Array  # (trees, nodes) int8: the input that a node tests, or -1 at a leaf
    values: Floats  # (trees, nodes): its threshold, or the leaf's log odds
    children: Array  # (trees, nodes, 2) uint8: the next node if the input is at most, or above, the threshold
    input_range: Floats  # (2, inputs): the networks read the inputs clipped to these bounds
    weights: Floats  # (inputs + 1, units): the networks' hidden layers side by side, then their biases
    output_weights: Floats  # (units,)

    def compute_logits(self, metrics: Floats) -> Floats:
        """Map (n, inputs) to (n,) log odds."""
        trees = _sum_trees(self.inputs, self.values, self.children, metrics)
        return trees + _sum_units(self.input_range, self.weights, self.output_weights, metrics)

    def compute_lone_logit(self, comparison_metrics: Floats) -> float:
        """Return the log odds of a candidate, were there no other class at its location."""
        return float(self.compute_logits(np.concatenate([comparison_metrics, NO_COMPETITION])[None])[0])

    def save(self, path: Path) -> None:
        np.savez_compressed(path, allow_pickle=False, **self._asdict())


@cache
def load_model() -> DecisionModel:
    with np.load(MODEL_PATH) as arrays:
        return DecisionModel(*(arrays[name] for name in DecisionModel._fields))


@jit_compile
def _sum_trees(inputs: Array, values: Floats, children: Array, metrics: Floats) -> Floats:
    logits = np.zeros(len(metrics))
    for row in range(len(metrics)):
        for tree in range(len(inputs)):
            node = 0
            while inputs[tree, node] >= 0:
                node = children[tree, node, int(metrics[row, inputs[tree, node]] > values[tree, node])]
            logits[row] += values[tree, node]
    return logits


@jit_compile
def _sum_units(input_range: Floats, weights: Floats, output_weights: Floats, metrics: Floats) -> Floats:
    logits = np.zeros(len(metrics))
    for row in range(len(metrics)):
        units = weights[-1].copy()
        for index in range(metrics.shape[1]):
            value = min(max(metrics[row, index], input_range[0, index]), input_range[1, index])
            for unit in range(len(units)):
                units[unit] += value * weights[index, unit]
        for unit in range(len(units)):
            logits[row] += max(units[unit], 0) * output_weights[unit]
    return logits


def compute_probabilities(logits: Floats) -> Floats:
    """Softmax over a location's candidates and the alternative, with logit 0, that none is correct."""
    shift = max(float(logits.max()), 0.0)
    odds = np.exp(logits.astype(np.float64) - shift)
    probabilities: Floats = odds / (odds.sum() + np.exp(-shift))
    return probabilities
