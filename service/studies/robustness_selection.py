"""Selection of a classifier, M and method from the points of a robustness study, and its summary."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ume_client.schemas.jobs import Classifier, NoisePoint

_ACCURACY_TOLERANCE = 0.01
_MIN_ACCURACY_GAIN = 0.05  # for a change of method


class ClassifierChoice(NamedTuple):
    classifier: Classifier
    levels: int | None
    accuracy: float  # averaged over σ
    max_regret: float  # the largest accuracy deficit to the best plain choice, over σ


def select_classifiers(points: Sequence[NoisePoint]) -> tuple[ClassifierChoice, ClassifierChoice]:
    """Return the default method, and the plain classifier and M with minimax regret over σ.

    A mean over σ would be diluted by noise levels at which every choice succeeds or fails.
    """
    curves = defaultdict(list)
    for point in points:
        curves[point.classifier, point.levels].append(point.accuracy)
    default = ClassifierChoice("robust", None, float(np.mean(curves.pop(("robust", None)))), 0)
    best = np.max(list(curves.values()), axis=0)
    plain = [
        ClassifierChoice(*key, float(np.mean(values)), float(np.max(best - values)))
        for key, values in curves.items()
    ]
    regret_limit = min(choice.max_regret for choice in plain) + _ACCURACY_TOLERANCE
    candidates = [choice for choice in plain if choice.max_regret <= regret_limit]
    return default, min(candidates, key=lambda choice: (choice.levels, choice.max_regret))


def format_summary(
    points: Sequence[NoisePoint], default: ClassifierChoice, plain: ClassifierChoice
) -> list[str]:
    at_levels = {
        (item.classifier, item.sigma): item.accuracy for item in points if item.levels == plain.levels
    }
    margins = {
        sigma: value - at_levels["nearest", sigma]
        for (name, sigma), value in at_levels.items()
        if name == "mean"
    }
    wins = ", ".join(f"{sigma:g}" for sigma, margin in margins.items() if margin > _ACCURACY_TOLERANCE)
    losses = ", ".join(f"{sigma:g}" for sigma, margin in margins.items() if margin < -_ACCURACY_TOLERANCE)
    comparisons = [f"better at σ = {wins}"] * bool(wins) + [f"worse at σ = {losses}"] * bool(losses)
    return [
        f"Averaged over σ, top-1 accuracy is {default.accuracy:.1%} for the robust method and "
        f"{plain.accuracy:.1%} for the plain method at its best settings.",
        f"For the plain method, take M = {plain.levels} and the {plain.classifier} classifier. "
        f"At no σ was another choice more than {100 * plain.max_regret:.1f} points better.",
        f"At that M, the class mean is {' and '.join(comparisons) or 'within a point at every σ'}, "
        "compared with the nearest neighbour. The paper finds it better in all cases.",
    ]


def select_method(
    current_method: str, default: ClassifierChoice, plain: ClassifierChoice
) -> tuple[str, float | None]:
    """Return the method to recommend, and its accuracy if the study measured it.

    The only change is from `plain` to `robust`. Top-1 accuracy on synthetic views does not show that `plain`
    would accept real queries, and the study does not evaluate `embedded`.
    """
    if current_method == "embedded":
        return current_method, None
    if current_method == "plain" and default.accuracy < plain.accuracy + _MIN_ACCURACY_GAIN:
        return current_method, plain.accuracy
    return "robust", default.accuracy
