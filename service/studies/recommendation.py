"""Model selection among a comparison's finalists, and its summary."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.special

from service.numeric.types import Array
from service.studies.trials import Trial
from ume_client.schemas.jobs import Finalist, RefitRequest
from ume_client.schemas.settings import CollectionSettings

SIGNIFICANCE_LEVEL = 0.01  # strict, as the validation set has already selected the cells and their k
MIN_SCORE_GAIN = 0.03
_MIN_INVARIANCE_LOSS = 0.05  # in top-1 accuracy on deformed images, for a warning


class Candidate(NamedTuple):
    name: str
    refit: RefitRequest
    trial: Trial


def format_method_name(settings: CollectionSettings) -> str:
    if settings.method == "robust":
        return "robust (the default)"
    if settings.method == "plain":
        return f"plain, M = {settings.levels}, {settings.classifier} classifier"
    if settings.embedding == "none":
        return f"{settings.descriptor}".upper() + " with no embedding"
    name = f"{settings.descriptor}".upper() + " with " + f"{settings.embedding}".upper()
    return f"{name}, k = {settings.dimensions}" if settings.dimensions else name


def compute_utilities(trial: Trial) -> Array:
    """Return +1 for a correct label, 0 for a rejection and −1 for any other label, for each selection query.

    The selection queries are the validation set followed by the unknown objects.
    """
    outcomes = [*trial.validation, *trial.unknown]
    return np.array([outcome.accepted * (1 if outcome.correct else -1) for outcome in outcomes])


def compute_score(trial: Trial) -> float:
    """Return (correct labels − wrong labels − false accepts) / validation images."""
    return float(compute_utilities(trial).sum() / len(trial.validation))


def is_significantly_better(challenger: Trial, incumbent: Trial) -> bool:
    """Return whether the score gains `MIN_SCORE_GAIN` and passes a one-sided exact paired sign test."""
    gains = compute_utilities(challenger) - compute_utilities(incumbent)
    p_value = scipy.special.bdtr(np.count_nonzero(gains < 0), np.count_nonzero(gains), 0.5)
    score_gain = compute_score(challenger) - compute_score(incumbent)
    return score_gain >= MIN_SCORE_GAIN and bool(p_value < SIGNIFICANCE_LEVEL)


def select_winner(current: Candidate, default: Candidate, cells: Sequence[Candidate]) -> Candidate:
    """Ties go to `current`, and then to `default`, which is the same object in a `robust` collection."""
    incumbent = default if is_significantly_better(default.trial, current.trial) else current
    better_cells = [cell for cell in cells if is_significantly_better(cell.trial, incumbent.trial)]
    return max(better_cells, key=lambda cell: compute_score(cell.trial), default=incumbent)


def build_finalist(candidate: Candidate) -> Finalist:
    trial = candidate.trial
    return Finalist(
        name=candidate.name,
        validation_score=compute_score(trial),
        picking_accuracy=_compute_fraction(outcome.correct for outcome in trial.validation),
        accuracy=_compute_fraction(outcome.correct for outcome in trial.test),
        accepted=_compute_fraction(map(all, trial.test)),
        wrong=_compute_fraction(outcome.accepted and not outcome.correct for outcome in trial.test),
        deformed_accuracy=_compute_fraction(outcome.correct for outcome in trial.deformed),
        deformed_accepted=_compute_fraction(map(all, trial.deformed)),
        strangers_accepted=_compute_fraction(outcome.accepted for outcome in trial.unknown),
        refit=candidate.refit,
    )


def format_summary(winner: Candidate, current: Candidate, candidates: Sequence[Candidate]) -> list[str]:
    others = (candidate for candidate in candidates if candidate is not winner)
    reference = max(others, key=lambda other: compute_score(other.trial)) if winner is current else current
    winner_metrics, reference_metrics, trial = build_finalist(winner), build_finalist(reference), winner.trial
    sentences = [
        f"Keep {winner.name}: no other method is significantly better."
        if winner is current
        else f"Use {winner.name}: it is significantly better than the current method.",
        f"On the test set of {len(trial.test)} images, it labels {winner_metrics.accepted:.1%} correctly and "
        f"{winner_metrics.wrong:.1%} wrongly, and rejects the rest. Its top-1 accuracy is "
        f"{winner_metrics.accuracy:.1%}.",
        f"Its validation score is {compute_score(trial):.2f}, against {compute_score(reference.trial):.2f} "
        f"for {reference.name}. The score is correct labels minus wrong labels and false accepts, "
        f"divided by the {len(trial.validation)} validation images.",
        f"It accepted {winner_metrics.strangers_accepted:.1%} of {len(trial.unknown)} images of classes that "
        "were not enrolled.",
    ]
    if winner_metrics.deformed_accuracy < reference_metrics.deformed_accuracy - _MIN_INVARIANCE_LOSS:
        sentences.append(
            f"It is less invariant: its top-1 accuracy on rotated, scaled and sheared images is "
            f"{winner_metrics.deformed_accuracy:.1%}, against {reference_metrics.deformed_accuracy:.1%} for "
            f"{reference.name}."
        )
    return sentences


def _compute_fraction(flags: Iterable[bool]) -> float:
    return float(np.mean(list(flags)))
