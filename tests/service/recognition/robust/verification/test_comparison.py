"""Each measurement responds to its own kind of difference."""

import cv2
import numpy as np
import pytest

from service.recognition.robust.registration.alignment import align_template
from service.recognition.robust.verification.comparison import METRIC_NAMES, compare_aligned
from service.recognition.robust.verification.competition import Competition, CompetitionMetrics
from service.recognition.robust.verification.model import compute_probabilities, load_model
from service.samples.objects import generate_artwork, generate_background, generate_card
from tests.support.pyramids import build_pyramid, build_template

ARTWORK = generate_artwork(0)


def compare_images(example, query):
    pyramid = build_pyramid(query)
    return compare_aligned(align_template(build_template(example), pyramid, np.eye(3), 0), pyramid, 0.0, 0.0)


def measure_images(example, query):
    return dict(zip(METRIC_NAMES, compare_images(example, query).metrics, strict=True))


def replace_left_half(image, replacement):
    return np.where(np.arange(image.shape[1])[:, None] < image.shape[1] // 2, replacement, image).astype(
        np.uint8
    )


def test_illumination_leaves_structure_matched_and_no_differences():
    shading = np.linspace(0.45, 1, ARTWORK.shape[1])[:, None] * [1, 0.9, 0.75]
    metrics = measure_images(ARTWORK, (ARTWORK * shading).astype(np.uint8))
    assert metrics["fine_matched"] > 0.95
    assert metrics["differing_fraction"] == 0
    assert metrics["chroma_conflict"] < 0.2 < metrics["gain_spread"]


@pytest.mark.parametrize(
    ("replacement", "name", "other_name"),
    [(255, "fine_lost", "fine_replaced"), (generate_background(0, (400, 300)), "fine_replaced", "fine_lost")],
    ids=["blank", "texture"],
)
def test_hidden_texture_is_lost_or_replaced(replacement, name, other_name):
    metrics = measure_images(ARTWORK, replace_left_half(ARTWORK, replacement))
    assert metrics["fine_matched"] == pytest.approx(0.5, abs=0.12)
    assert metrics[name] > 3 * metrics[other_name]


def test_blur_is_measured_and_equalised():
    metrics = measure_images(ARTWORK, cv2.GaussianBlur(ARTWORK, (0, 0), 5))
    assert metrics["blur"] > 1
    assert metrics["fine_matched"] > 0.9


def test_another_colourway_conflicts_in_chroma_only():
    metrics = measure_images(ARTWORK, ARTWORK[..., [1, 2, 0]])
    assert metrics["chroma_conflict"] > 0.9
    assert metrics["medium_matched"] > 0.6


def test_a_cast_under_a_veil_leaves_little_chroma_unexplained():
    metrics = measure_images(ARTWORK, ((0.5 * ARTWORK + 100) * [1, 0.85, 0.6]).astype(np.uint8))
    assert metrics["overall_chroma_residual"] < 0.02
    assert measure_images(ARTWORK, ARTWORK[..., [1, 2, 0]])["overall_chroma_residual"] > 0.1


def draw_oval(ink, fill, paper=(240, 240, 240)):
    canvas = np.full((240, 320, 3), 255, np.uint8)
    cv2.ellipse(
        canvas, ((160, 120), (220, 140), 0), (255 + fill * (np.array(ink) - 255)).tolist(), cv2.FILLED
    )
    return (cv2.ellipse(canvas, ((160, 120), (220, 140), 0), ink, 6) / 255 * paper).astype(np.uint8)


def test_fill_and_ink_are_measured_against_the_paper():
    red, green, blue_paper = (200, 30, 30), (30, 140, 60), (120, 170, 230)
    example = draw_oval(red, 0.25)
    same = measure_images(example, draw_oval(red, 0.25, blue_paper))
    assert same["fill_change"] < 0.1 < 0.7 < measure_images(example, draw_oval(red, 0))["fill_change"]
    assert (
        same["ink_hue_change"] < 0.1 < 1 < measure_images(example, draw_oval(green, 0.25))["ink_hue_change"]
    )
    assert same["rim_colour_change"] > 0.3


def test_other_print_is_distinguished_from_an_occluder():
    card = generate_card(0, "3")
    reprinted = measure_images(card, generate_card(0, "7"))
    occluded = measure_images(card, cv2.circle(card.copy(), (150, 200), 30, (0, 255, 0), cv2.FILLED))
    assert reprinted["print_exchanged"] > 2 > 1 > occluded["print_exchanged"]
    assert occluded["occluded_area"] > 4
    assert reprinted["anomaly_isolation"] > 1.5 * measure_images(card, card)["anomaly_isolation"]


def test_competition_favours_the_class_whose_distinctive_region_matches():
    comparisons = [compare_images(generate_card(0, mark), generate_card(0, "3")) for mark in "37"]
    correct, wrong = map(CompetitionMetrics._make, Competition().measure_candidates(comparisons))
    assert min(correct.shared_fraction, wrong.shared_fraction) > 0.9
    assert correct.residual_ratio < 0.1 < 0.9 < wrong.residual_ratio


def test_the_model_has_these_inputs_and_equal_candidates_share_the_probability():
    assert load_model().inputs.max() + 1 == len(METRIC_NAMES) + len(CompetitionMetrics._fields)
    assert compute_probabilities(np.array([0.0])) == pytest.approx([0.5])
    assert compute_probabilities(np.array([800.0, 800.0])) == pytest.approx([0.5, 0.5])
