from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.numeric.geometry import transform_points
from service.recognition.robust.local_features.extractor import extract_example_features
from service.recognition.robust.local_matching.feature_index import LocalFeatureIndex
from service.recognition.robust.local_matching.matcher import (
    COARSE_SCALE,
    DETECT_SCALE,
    FINE_SCALE,
    generate_proposals,
)
from service.recognition.robust.pyramid import ImagePyramid
from service.samples.augmentation import add_noise, composite_image, get_corners, get_size, sample_pose
from service.samples.objects import generate_artwork, generate_background, generate_card

FRAME = (480, 400)
ARTWORKS = [generate_artwork(seed) for seed in range(12)]


def build_index(images, classes=None):
    index, numbers = LocalFeatureIndex(), range(len(images))
    index.add(numbers, classes or numbers, [extract_features(image, None) for image in images])
    return index


def render_in_clutter(image, rng, background=99, fill=(0.6, 0.9), mask=None):
    pose = sample_pose(rng, get_size(image), FRAME, fill=fill, stretch=1.7, tilt=0.05)
    return add_noise(
        composite_image(image, pose, generate_background(background, FRAME), mask), 0.02, rng
    ), pose


def is_pose_correct(transform, pose, image, tolerance=0.04):
    corners = get_corners(image)
    expected = transform_points(pose, corners)
    error = np.linalg.norm(transform_points(transform, corners) - expected, axis=1).mean()
    return error < tolerance * np.ptp(expected, axis=0).max()


def extract_features(pixels, mask):
    return extract_example_features(build_pyramid(pixels).get_level(0, colour=False), mask)


def build_pyramid(pixels):
    return ImagePyramid(pixels[..., 0].copy() if pixels.shape[2] == 1 else pixels, None, np.eye(3))


def find_proposals(index, pixels, mask=None, scale=FINE_SCALE, limit=5, **options):
    """Return the last proposals, which are of the flipped query if mirror images are allowed."""
    results = [
        [],
        *generate_proposals(index, build_pyramid(pixels), scale, limit=limit, mask=mask, **options),
    ]
    return results[-1]


def to_grey(image):
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None]


@pytest.fixture(scope="module")
def index():
    return build_index(ARTWORKS)


@given(seed=st.integers(0, 1000))
def test_the_first_proposal_follows_any_pose(index, seed):
    example = seed % len(ARTWORKS)
    query, pose = render_in_clutter(ARTWORKS[example], np.random.default_rng(seed))
    best = find_proposals(index, query)[0]
    assert best.example == example
    assert is_pose_correct(best.transform, pose, ARTWORKS[example])


def test_an_unknown_object_gets_far_less_support_than_an_example(index, rng):
    known = find_proposals(index, render_in_clutter(ARTWORKS[0], rng)[0])[0]
    unknown_proposals = find_proposals(index, render_in_clutter(generate_artwork(50), rng)[0])
    assert all(proposal.support < known.support / 3 for proposal in unknown_proposals)


def test_points_lie_in_the_visible_part_of_a_grey_query(index, rng):
    occluded = ARTWORKS[3].copy()
    occluded[:, 200:] = generate_artwork(60)[:, 200:]
    query, pose = render_in_clutter(occluded, rng)
    best = find_proposals(index, to_grey(query))[0]
    assert best.example == 3
    assert is_pose_correct(best.transform, pose, occluded)
    assert np.mean(best.points[:, 0] < 200) > 0.9


@pytest.mark.parametrize("size", [(800, 600), (700, 180), (110, 140)])
def test_transforms_are_in_the_pixels_given(size):
    image = generate_artwork(1, size)
    doubled = cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    best = find_proposals(build_index([to_grey(image)]), doubled)[0]
    assert is_pose_correct(
        best.transform, np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]]), image, tolerance=0.002
    )


def test_each_scale_finds_an_easy_object_and_the_finer_has_more_support(index, rng):
    query, _ = render_in_clutter(ARTWORKS[5], rng)
    first, last = (find_proposals(index, query, scale=each)[0] for each in (COARSE_SCALE, FINE_SCALE))
    assert first.example == last.example == 5
    assert first.support < last.support


def test_a_thorough_search_finds_small_objects_and_repeats(index, rng):
    query, poses = generate_background(7, (1400, 1000)), []
    for column, (example, side) in enumerate([(2, 160), (2, 300), (4, 200), (2, 220)]):
        shift = np.array([[1, 0, 340 * column], [0, 1, 200 * column], [0, 0, 1]])
        pose = shift @ sample_pose(
            rng, get_size(ARTWORKS[example]), (side, side), fill=(0.95, 1), stretch=1.2
        )
        query = composite_image(ARTWORKS[example], pose, query)
        poses.append((example, pose))
    proposals = find_proposals(index, query, scale=DETECT_SCALE, limit=6)
    for example, pose in poses:
        assert (
            sum(p.example == example and is_pose_correct(p.transform, pose, ARTWORKS[0]) for p in proposals)
            == 1
        )


def test_a_shared_background_does_not_crowd_out_the_object(rng):
    views = [render_in_clutter(image, rng, fill=(0.5, 0.7)) for image in ARTWORKS]
    query, pose = render_in_clutter(ARTWORKS[6], rng, fill=(0.5, 0.7))
    background, foreground = sorted(
        find_proposals(build_index([view for view, _ in views]), query)[:2],
        key=lambda p: -p.ambiguous_match_fraction,
    )
    assert is_pose_correct(background.transform, np.eye(3), query)
    assert background.ambiguous_match_fraction > 0.6 > 0.2 > foreground.ambiguous_match_fraction
    assert foreground.example == 6
    assert is_pose_correct(foreground.transform @ views[6][1], pose, ARTWORKS[6])


def test_a_deck_of_one_design_is_located(rng):
    deck = [generate_card(1, mark=str(number)) for number in range(20)]
    index = build_index([*deck, ARTWORKS[0]])
    query, pose = render_in_clutter(deck[11], rng)
    assert is_pose_correct(find_proposals(index, query)[0].transform, pose, deck[11])


def test_masks_confine_the_search_and_the_description(index):
    pair = np.hstack(ARTWORKS[:2])
    right = np.zeros(pair.shape[:2], np.uint8)
    right[:, 400:] = 255
    assert {p.example for p in find_proposals(index, pair) if p.support > 15} == {0, 1}
    assert {p.example for p in find_proposals(index, pair, right) if p.support > 15} == {1}
    masked = LocalFeatureIndex()
    masked.add([0], [0], [extract_features(pair, right)])
    assert find_proposals(masked, pair)[0].points[:, 0].min() > 395


def test_a_class_mask_excludes_examples_from_the_search(index):
    class_mask = np.arange(len(ARTWORKS)) != 0
    assert {
        p.example
        for p in find_proposals(index, np.hstack(ARTWORKS[:2]), class_mask=class_mask)
        if p.support > 15
    } == {1}


def test_changes_leave_the_same_results_as_a_fresh_index(index, rng):
    changed = LocalFeatureIndex()
    for example, image in enumerate(ARTWORKS):
        changed.add([example], [example], [extract_features(generate_artwork(100 + example), None)])
        changed.add([example, 40], [example, 40], [extract_features(image, None)] * 2)
    changed.remove([40, 41])
    query, _ = render_in_clutter(ARTWORKS[11], rng)
    assert find_proposals(changed, query)[0].support == pytest.approx(find_proposals(index, query)[0].support)
    changed.remove([11])
    assert 11 not in [p.example for p in find_proposals(changed, query)]
    changed.remove(range(11))
    assert find_proposals(changed, query) == []


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3000, 3), (3000, 1, 1), (300, 300, 3)])
def test_a_blank_image_has_no_features_and_no_proposals(index, shape):
    blank = np.full(shape, 90, np.uint8)
    assert extract_features(blank, None) == b""
    assert find_proposals(index, blank) == find_proposals(index, blank, scale=DETECT_SCALE) == []


def test_stored_features_are_bounded(rng):
    assert 0 < len(extract_features(rng.integers(0, 256, (800, 800, 3), np.uint8), None)) <= 50_000


def test_concurrent_searches_agree_with_lone_ones(index, rng):
    queries = [render_in_clutter(image, rng)[0] for image in ARTWORKS[:6]]

    def list_supports(query):
        return [p.support for p in find_proposals(index, query)]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(list_supports, queries)) == list(map(list_supports, queries))
