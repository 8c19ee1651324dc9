import pytest
import scipy.stats

from service.studies.query_scores import compute_rate, select_threshold
from ume_client.schemas.jobs import ThresholdPoint


@pytest.mark.parametrize(("count", "total"), [(0, 36), (3, 10), (160, 160)])
def test_intervals_are_exact_binomial_intervals(count, total):
    rate = compute_rate(count, total)
    assert (rate.low, rate.high) == pytest.approx(scipy.stats.binomtest(count, total).proportion_ci())


@pytest.mark.parametrize(("max_error_rate", "expected"), [(0.05, 0.2), (0.02, 0.5), (0, None)])
def test_the_threshold_is_the_middle_one_of_those_that_keep_the_most_correct_labels(max_error_rate, expected):
    curve = [
        ThresholdPoint(min_score=min_score, accepted=accepted, wrong=1, false_accepts=false_accepts)
        for min_score, accepted, false_accepts in [
            (0.2, 80, 4),
            (0.4, 75, 1),
            (0.5, 75, 1),
            (0.6, 75, 1),
            (0.8, 60, 0),
        ]
    ]
    threshold = select_threshold(curve, 80, 100, max_error_rate)
    assert (threshold and threshold.min_score) == expected
