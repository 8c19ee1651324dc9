"""What happens to objects in real photographs, and what the result says about it."""

import cv2
import numpy as np
import pytest

from service.numeric.geometry import compute_fraction_inside, transform_points
from service.samples.augmentation import composite_image, render_scene, render_view
from service.samples.objects import (
    PAPER,
    generate_artwork,
    generate_background,
    generate_card,
    generate_label,
)
from service.samples.primitives import create_canvas, generate_fractal_noise

COVERS = {f"cover-{seed}": generate_artwork(seed) for seed in range(5)}
COVER = COVERS["cover-1"]


@pytest.fixture(scope="module")
def covers(build_collection):
    return build_collection(COVERS)


def photograph(image, rng, background=90, **options):
    return render_view(image, rng, background=background, stretch=1.3, tilt=0.1, sigma=0.01, **options)


def add_glare(image):
    y, x = np.indices(image.shape[:2])
    veil = 0.8 * np.exp(-(((x - 260) / 110) ** 2) - ((y - 120) / 110) ** 2)[..., None]
    return (image + (255 - image) * veil).astype(np.uint8)


def add_crease(image):
    y, x = np.indices(image.shape[:2], np.float32)
    return cv2.remap(image, x, y + 5 * np.sin(x / 45), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def draw_symbols(count, ink=(200, 30, 40)):
    card = create_canvas((280, 420), PAPER)
    for number in range(count):
        centre = np.array([140, 210 + 125 * (number - (count - 1) / 2)])
        corners = centre + np.array([(-90, 10), (-30, -45), (80, -20), (90, 25), (0, 45)])
        cv2.fillPoly(card, [corners.astype(np.int32)], ink, cv2.LINE_AA)
    return card


def render_carpet(rng):
    return (
        (np.array([110, 80, 60]) * (1 + 0.15 * generate_fractal_noise(rng, (640, 480))))
        .clip(0, 255)
        .astype(np.uint8)
    )


@pytest.mark.parametrize(
    ("change", "expected_hints"),
    [
        (lambda image: image, []),
        (lambda image: (image * [1, 0.85, 0.6]).astype(np.uint8), []),
        (add_crease, []),
        (add_glare, ["glare"]),
        (lambda image: cv2.GaussianBlur(image, (0, 0), 7), ["blur"]),
    ],
    ids=["none", "colour cast", "crease", "glare", "blur"],
)
def test_a_nuisance_keeps_the_label_and_gives_its_hint(covers, rng, change, expected_hints):
    result = covers.classify(photograph(change(COVER), rng).pixels)
    assert (result.reason, result.matches[0].class_id, result.hints) == (None, "cover-1", expected_hints)


def test_a_dark_or_tiny_photograph_gets_a_hint(covers, rng):
    assert covers.classify(photograph(COVER, rng).pixels // 7).hints == ["too_dark"]
    assert covers.classify(photograph(COVER, rng, frame=(80, 80)).pixels).hints == ["too_small"]


def test_a_sticker_keeps_the_label_and_is_reported(covers, rng):
    view = photograph(cv2.circle(COVER.copy(), (250, 140), 55, (20, 240, 30), cv2.FILLED), rng)
    result = covers.classify(view.pixels)
    match, sticker_centre = result.matches[0], transform_points(view.transform, [[250, 140]])
    assert (result.reason, match.class_id) == (None, "cover-1")
    assert match.visible_fraction == pytest.approx(0.91, abs=0.04)
    assert [
        compute_fraction_inside(sticker_centre, cv2.convexHull(each.astype(np.float32))[:, 0])
        for each in match.differences
    ] == [1]
    assert covers.predict(view.pixels, min_visible_fraction=0.97) == "out_of_range"


def test_a_clean_match_has_no_differences(covers, rng):
    match = covers.classify(photograph(COVER, rng).pixels).matches[0]
    assert (match.differences, match.visible_fraction) == ([], 1)


def test_min_score_is_the_acceptance_threshold(covers, rng):
    pixels = photograph(add_glare(COVER), rng).pixels
    score = covers.classify(pixels).matches[0].score
    assert covers.predict(pixels, min_score=score) == "cover-1"
    assert covers.predict(pixels, min_score=np.nextafter(score, 2)) == "unknown"


@pytest.mark.parametrize("enrolled_counts", [[1], [2], [1, 2], [1, 2, 3]])
def test_another_count_of_symbols_is_another_card(build_collection, rng, enrolled_counts):
    collection = build_collection({str(count): draw_symbols(count) for count in enrolled_counts})
    for count in (1, 2, 3):
        expected = str(count) if count in enrolled_counts else "unknown"
        assert collection.predict(draw_symbols(count)) == expected
        assert collection.predict(photograph(draw_symbols(count), rng, 30).pixels) == expected


@pytest.mark.parametrize(("left_edges", "expected"), [((450, 0), "cover-1"), ((250, 650), "multiple")])
def test_classify_names_the_central_object_and_no_other(covers, left_edges, expected):
    pixels = np.full((400, 1200, 3), 90, np.uint8)
    for image, left in zip((COVER, COVERS["cover-2"]), left_edges, strict=True):
        pixels = composite_image(image, np.array([[0.7, 0, left + 10], [0, 0.7, 95], [0, 0, 1]]), pixels)
    assert covers.predict(pixels) == expected


def test_a_snapshot_enrols_like_a_scan(build_collection, rng):
    collection = build_collection({})
    for mark in "235":
        view = photograph(generate_card(0, mark), rng, render_carpet(rng), fill=(0.55, 0.6))
        outline = collection.recogniser.method.get_outline(collection.add(mark, view.pixels).features)
        overlap = cv2.intersectConvexConvex(outline.astype(np.float32), view.outline.astype(np.float32))[0]
        assert overlap > 0.9 * max(
            cv2.contourArea(each.astype(np.float32)) for each in (outline, view.outline)
        )
    queries = [photograph(generate_card(0, mark), rng, generate_background(3)).pixels for mark in "2358"]
    assert list(map(collection.predict, queries)) == [*"235", "unknown"]


@pytest.mark.parametrize("margin", [0, 40])
def test_an_examples_background_without_its_object_is_unknown(build_collection, margin):
    def render_shelf(seed):
        pose = np.array([[0.8, 0, 200], [0, 0.8, 600 - 224 - margin], [0, 0, 1]])
        return composite_image(generate_label(seed), pose, generate_background(4, (800, 600)))

    collection = build_collection({"product": render_shelf(0)})
    queries = [render_shelf(0), generate_background(4, (800, 600)), render_shelf(50)]
    assert list(map(collection.predict, queries)) == ["product", "unknown", "unknown"]


def test_detect_lists_a_near_duplicate_as_a_candidate(build_collection, rng):
    collection = build_collection({"cover": COVER, "3": generate_card(0, "3")})
    pixels, outlines = render_scene([COVER, generate_card(0, "7")], generate_background(5, (900, 500)), rng)
    result = collection.detect(pixels)
    assert [match.class_id for match in result.objects] == ["cover"]
    ((candidate, reason),) = result.candidates
    assert (candidate.class_id, reason) == ("3", "unknown")
    assert candidate.outline.mean(0) == pytest.approx(outlines[1].mean(0), abs=10)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (cv2.resize(COVER, (28, 21)), "pixels across"),
        (np.indices((600, 600)).sum(0).astype(np.uint8) % 2 * 255, "fine detail"),
    ],
    ids=["tiny", "checkerboard"],
)
def test_a_poor_example_is_reported(build_collection, image, expected):
    collection = build_collection({})
    assert expected in collection.gallery.review_example(collection.add("poor", image)).defect
    assert collection.gallery.review_example(collection.add("good", generate_card(0))).defect is None
