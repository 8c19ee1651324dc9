"""Scoring in the benchmarks."""

import numpy as np
import pytest

from benchmarks.accuracy import detection
from benchmarks.accuracy.__main__ import AccuracyMetrics
from benchmarks.accuracy.cameras import Sample
from benchmarks.accuracy.scenarios import SCENARIOS, Scenario
from benchmarks.common.baselines import PaperBaseline, Prediction, SiftBaseline
from benchmarks.common.cli import compute_outline_error
from benchmarks.common.datasets import Dataset
from benchmarks.common.manifest import ImageSet, Query
from benchmarks.speed.measure import build_cost_row, build_speedup_row
from benchmarks.training.retaking import retake_photographs
from service.samples.augmentation import encode_image
from service.samples.objects import generate_artwork

SQUARE = np.array([[0.0, 0], [100, 0], [100, 100], [0, 100]])


class Scripted(dict):
    """A recogniser whose prediction to each file is given."""

    classify = dict.__getitem__

    def enrol(self, examples):
        pass


def test_each_kind_of_prediction_is_counted():
    predictions = {
        b"correct": Prediction("a", "a"),
        b"rejected": Prediction("a", None),
        b"wrong": Prediction("b", "b"),
        b"no match": Prediction(None, None),
    }
    metrics = AccuracyMetrics()
    metrics.run(
        Scripted(predictions),
        Scenario([], [("a", Sample(file)) for file in predictions], [b"rejected", b"wrong"]),
    )
    assert metrics.compute_rates() == {"top-1": 0.5, "accepted": 0.25, "wrong": 0.25, "strangers": 0.5}


def test_outline_error_ignores_order_and_sees_a_missing_corner():
    assert compute_outline_error(SQUARE[::-1] + np.array([3, 0]), SQUARE) == pytest.approx(3)
    assert compute_outline_error(SQUARE[:3], SQUARE) == pytest.approx(50 * np.sqrt(2))


def test_a_detection_counts_once_and_only_at_the_correct_location():
    scene = detection.Scene(b"", [("a", SQUARE), ("a", SQUARE + 5), ("b", SQUARE + 300)])
    assert detection.match_detections(
        [Prediction("a", "a", SQUARE), Prediction("b", "b", SQUARE)], scene
    ) == [
        True,
        False,
        False,
    ]


def test_a_target_can_be_missed():
    assert build_cost_row("", 4, "", 1, maximum=3).format_cells(check_target=True)[-1] == "**missed**"
    assert build_speedup_row("", 1, "", 30, minimum=20).format_cells(check_target=True)[-1] == "met"


@pytest.mark.parametrize("name", sorted(set(SCENARIOS) - {"turntable", "large"}))
def test_a_scenario_queries_the_classes_that_it_enrols(name):
    scenario = SCENARIOS[name](Dataset(classes=1))
    assert {label for label, _ in scenario.queries} == {label for label, _ in scenario.examples}
    assert len(scenario.unknown_queries) == len(scenario.queries) > 0


@pytest.mark.parametrize("baseline", [SiftBaseline, PaperBaseline])
def test_a_baseline_solves_the_clean_case(baseline):
    metrics = AccuracyMetrics()
    metrics.run(baseline(), SCENARIOS["noise-0"](Dataset(classes=2)))
    assert metrics.compute_rates()["accepted"] == 1


def test_a_retaken_set_keeps_its_labels_and_changes_with_the_seed():
    file = encode_image(generate_artwork(0))
    image_set = ImageSet("covers", [("a", file)], [Query(["a"], file), Query([], file)])
    first, repeated, second = (retake_photographs(image_set, seed) for seed in (1, 1, 2))
    assert first == repeated
    assert [query.labels for query in first.queries] == [["a"], []]
    assert len({file, first.examples[0][1], first.queries[0].file, second.queries[0].file}) == 4
