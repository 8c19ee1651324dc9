import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.numeric.geometry import compute_area, compute_overlap_area
from service.recognition.robust.segmentation.contours import find_contour_regions
from service.recognition.robust.segmentation.quadrilateral import find_quadrilateral
from service.recognition.robust.segmentation.segmenter import Segmenter
from service.recognition.robust.segmentation.sheet import find_print_region
from service.recognition.robust.segmentation.subject import find_subject
from service.samples.augmentation import render_scene, render_view
from service.samples.objects import generate_artwork, generate_background, generate_logo
from tests.support.pyramids import build_pyramid

BRIGHT_ARTWORK = generate_artwork(0) // 3 + 160


def compute_iou(first, second):
    overlap = compute_overlap_area(first, second)
    return overlap / (compute_area(first) + compute_area(second) - overlap)


@given(seed=st.integers(0, 999), sigma=st.sampled_from([0, 0.1, 0.3]))
def test_the_first_region_is_the_object_on_a_uniform_background(seed, sigma):
    view = render_view(BRIGHT_ARTWORK, np.random.default_rng(seed), background=20, sigma=sigma)
    assert compute_iou(Segmenter(build_pyramid(view.pixels)).confident_region.hull, view.outline) > 0.88


def test_a_cluttered_border_gives_no_background_and_no_regions():
    segmenter = Segmenter(build_pyramid(generate_background(0)))
    assert (segmenter.background, list(segmenter.propose_regions())) == (None, [])


def test_separate_objects_are_separate_components(rng):
    pixels, outlines = render_scene([BRIGHT_ARTWORK] * 3, np.zeros((600, 800, 3), np.uint8), rng)
    regions = Segmenter(build_pyramid(pixels)).split_components()
    assert [sum(compute_iou(region.hull, outline) > 0.9 for region in regions) for outline in outlines] == [
        1
    ] * 3


def test_a_bounded_object_is_found_in_clutter_and_is_the_subject(rng):
    view = render_view(BRIGHT_ARTWORK, rng, background=generate_background(1) // 2, fill=(0.55, 0.6))
    pyramid = build_pyramid(view.pixels)
    assert compute_iou(find_contour_regions(pyramid)[0].region.hull, view.outline) > 0.9
    assert compute_iou(find_subject(pyramid).hull, view.outline) > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_straight_edges_bound_a_cover_of_any_colours(seed):
    rng, background = np.random.default_rng(seed), generate_background(seed)
    cover = cv2.rectangle(generate_artwork(seed), (0, 0), (399, 299), (10, 10, 10), 16)
    view = render_view(cover, rng, background=background // 2 + 70, fill=(0.6, 0.7), stretch=1.1)
    assert compute_iou(find_quadrilateral(build_pyramid(view.pixels)), view.outline) > 0.85


def test_a_panel_of_a_scan_is_no_quadrilateral():
    scan = cv2.rectangle(generate_background(2, (400, 300)), (90, 70), (310, 230), (0, 0, 0), cv2.FILLED)
    assert find_quadrilateral(build_pyramid(scan)) is None


def test_an_image_that_is_all_artwork_has_no_subject():
    assert find_subject(build_pyramid(generate_background(2))) is None


def test_the_print_on_a_sheet_is_a_region(rng):
    logo = np.pad(generate_logo(0), [(40, 40), (60, 60), (0, 0)], constant_values=255)
    view = render_view(logo, rng, background=generate_background(1), stretch=1.2)
    printed_area = cv2.contourArea(cv2.convexHull(cv2.findNonZero(np.uint8(logo.min(2) < 200))))
    region = find_print_region(build_pyramid(view.pixels), view.outline)
    assert compute_area(region.hull) / compute_area(view.outline) == pytest.approx(
        printed_area / logo[..., 0].size, rel=0.15
    )
