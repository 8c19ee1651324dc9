"""The statistics of an evaluation: rates with intervals, the threshold curve and confusions."""

from collections import Counter
from collections.abc import Sequence

import scipy.special
from pydantic import BaseModel

from ume_client.schemas.jobs import (
    Confusion,
    EvaluationResult,
    Outcome,
    QueryResult,
    Rate,
    Threshold,
    ThresholdPoint,
)

CONFIDENCE = 0.95
THRESHOLDS = tuple(step / 100 for step in range(1, 101))
MAX_CONFUSIONS = 20
MAX_FAILURES = 100

_FAILURE_ORDER: tuple[Outcome, ...] = ("wrong", "false_accept", "rejected")


class ScoredQuery(BaseModel):
    result: QueryResult
    verdicts: list[bool | None]  # at each of THRESHOLDS: whether the label is correct; None if rejected

    @property
    def is_enrolled(self) -> bool:
        return self.result.outcome not in ("false_accept", "true_reject")

    @property
    def is_top1(self) -> bool:
        return self.result.match is not None and self.result.match.label in self.result.labels


def get_outcome(*, is_enrolled: bool, is_accepted: bool, is_top1: bool) -> Outcome:
    if not is_enrolled:
        return "false_accept" if is_accepted else "true_reject"
    if not is_accepted:
        return "rejected"
    return "correct" if is_top1 else "wrong"


def compute_rate(count: int, total: int) -> Rate:
    """Return `count` / `total` with its Clopper-Pearson interval, whose bounds are beta quantiles."""
    tail = (1 - CONFIDENCE) / 2
    low = scipy.special.betaincinv(count, total - count + 1, tail) if count else 0
    high = scipy.special.betaincinv(count + 1, total - count, 1 - tail) if count < total else 1
    return Rate(count=count, total=total, rate=count / total if total else None, low=low, high=high)


def compute_curve(queries: Sequence[ScoredQuery]) -> list[ThresholdPoint]:
    points = []
    for index, threshold in enumerate(THRESHOLDS):
        counts = Counter(
            get_outcome(is_enrolled=query.is_enrolled, is_accepted=True, is_top1=is_correct)
            for query in queries
            if (is_correct := query.verdicts[index]) is not None
        )
        points.append(
            ThresholdPoint(
                min_score=threshold,
                accepted=counts["correct"],
                wrong=counts["wrong"],
                false_accepts=counts["false_accept"],
            )
        )
    return points


def select_threshold(
    curve: Sequence[ThresholdPoint], enrolled_count: int, query_count: int, max_error_rate: float
) -> Threshold | None:
    """Return the threshold with the most correct labels within `max_error_rate`, then the fewest errors.

    Of equals it is the middle one, which has a margin on both sides.
    """
    eligible = [
        point
        for point in curve
        if point.accepted and (point.wrong + point.false_accepts) / query_count <= max_error_rate
    ]
    if not eligible:
        return None
    outcomes = [(point.accepted, -point.wrong - point.false_accepts) for point in eligible]
    ties = [point for point, outcome in zip(eligible, outcomes, strict=True) if outcome == max(outcomes)]
    best = ties[len(ties) // 2]
    return Threshold(
        min_score=best.min_score,
        accepted=compute_rate(best.accepted, enrolled_count),
        errors=compute_rate(best.wrong + best.false_accepts, query_count),
    )


def count_confusions(queries: Sequence[ScoredQuery]) -> list[Confusion]:
    """Count the failures whose best match is another class. A correct rejection is not a confusion."""
    confusions: dict[tuple[str | None, str], Confusion] = {}
    for query in queries:
        result = query.result
        if result.match and not query.is_top1 and result.outcome in _FAILURE_ORDER:
            expected, predicted = next(iter(result.labels), None), result.match.label
            confusion = confusions.setdefault(
                (expected, predicted), Confusion(expected=expected, predicted=predicted, count=0, accepted=0)
            )
            confusion.count += 1
            confusion.accepted += result.reason is None
    return sorted(confusions.values(), key=lambda each: (-each.count, -each.accepted))[:MAX_CONFUSIONS]


def build_result(
    queries: Sequence[ScoredQuery], min_score: float | None, max_error_rate: float
) -> EvaluationResult:
    counts = Counter(query.result.outcome for query in queries)
    enrolled_count, curve = sum(query.is_enrolled for query in queries), compute_curve(queries)
    failures = sorted(
        (query.result for query in queries if query.result.outcome in _FAILURE_ORDER),
        key=lambda each: (_FAILURE_ORDER.index(each.outcome), -(each.match.score if each.match else 0)),
    )
    result = EvaluationResult(
        summary=[],
        min_score=min_score,
        accepted=compute_rate(counts["correct"], enrolled_count),
        wrong=compute_rate(counts["wrong"], enrolled_count),
        top1=compute_rate(sum(query.is_top1 for query in queries), enrolled_count),
        false_accepts=compute_rate(counts["false_accept"], len(queries) - enrolled_count),
        curve=curve,
        threshold=select_threshold(curve, enrolled_count, len(queries), max_error_rate),
        confusions=count_confusions(queries),
        failure_count=len(failures),
        failures=failures[:MAX_FAILURES],
    )
    result.summary = _format_summary(result, max_error_rate)
    return result


def _format_summary(result: EvaluationResult, max_error_rate: float) -> list[str]:
    sentences = [
        f"Of the queries of enrolled objects, {_format_rate(result.accepted)} get the correct label and "
        f"{_format_rate(result.wrong)} a wrong one."
        if result.accepted.total
        else "No query has an enrolled label. Check that the queries' labels match the collection's.",
        f"Of the queries of unenrolled objects, {_format_rate(result.false_accepts)} are falsely accepted."
        if result.false_accepts.total
        else "No query shows an unenrolled object, so false accepts are not measured. Add some.",
    ]
    target = f"an error rate of at most {100 * max_error_rate:g}%"
    if threshold := result.threshold:
        sentences.append(
            f"For {target} on these queries, set min_score to {threshold.min_score:g}: "
            f"{_format_rate(threshold.accepted)} are then correct, and the errors are "
            f"{_format_rate(threshold.errors)}."
        )
        if threshold.errors.high > max_error_rate:
            sentences.append(
                "The errors' interval extends above that rate, so these queries do not guarantee it."
            )
    elif result.accepted.total:
        sentences.append(f"No min_score accepts a correct label with {target}.")
    return sentences


def _format_rate(rate: Rate) -> str:
    return f"{rate.count:,} of {rate.total:,} ({rate.rate:.1%}, 95% CI {rate.low:.1%} to {rate.high:.1%})"
