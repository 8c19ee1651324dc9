import cv2
import numpy as np
import pytest

from service.samples.augmentation import composite_image, render_scene, render_view
from service.samples.objects import (
    generate_artwork,
    generate_background,
    generate_card,
    generate_label,
    generate_part,
)

OBJECTS = {**{f"art-{seed}": generate_artwork(seed) for seed in range(4)}, "label": generate_label(0)}
CARDS = {mark: generate_card(0, mark) for mark in "235"}


@pytest.fixture(scope="module")
def collection_of_objects(build_collection):
    return build_collection(OBJECTS | CARDS)


def add_occluder(image, rows, columns):
    result = image.copy()
    result[rows, columns] = generate_background(77, image.shape[1::-1])[rows, columns]
    return result


def find_mark_pixels():
    """Where the cards differ."""
    rows, columns = np.nonzero((generate_card(0, "2") != generate_card(0, "5")).any(2))
    return rows, columns


@pytest.mark.parametrize("name", [*OBJECTS, *CARDS])
def test_an_object_is_found_in_clutter_and_perspective(collection_of_objects, rng, name):
    view = render_view(
        (OBJECTS | CARDS)[name],
        rng,
        background=generate_background(1),
        fill=(0.6, 0.8),
        stretch=1.5,
        tilt=0.3,
    )
    result = collection_of_objects.classify(view.pixels)
    assert (result.reason, result.matches[0].class_id) == (None, name)


def test_unknown_objects_and_empty_scenes_are_unknown(collection_of_objects, rng):
    assert collection_of_objects.predict(generate_background(2)) == "unknown"
    for unknown_object in (generate_artwork(50), generate_card(0, "8"), generate_label(1)):
        assert (
            collection_of_objects.predict(
                render_view(unknown_object, rng, background=generate_background(2)).pixels
            )
            == "unknown"
        )


@pytest.mark.parametrize("background", [generate_background(3), 200], ids=["cluttered", "uniform"])
def test_a_partly_occluded_object_is_recognised(collection_of_objects, rng, background):
    image = add_occluder(OBJECTS["art-1"], np.s_[:], np.s_[:120])
    assert collection_of_objects.predict(render_view(image, rng, background=background).pixels) == "art-1"


def test_an_object_partly_out_of_frame_keeps_its_whole_outline(collection_of_objects):
    pose = np.array([[1.0, 0, -130], [0, 1, 90], [0, 0, 1]])
    result = collection_of_objects.classify(composite_image(OBJECTS["art-2"], pose, generate_background(4)))
    assert result.reason is None
    assert result.matches[0].outline.min(0) == pytest.approx([-130.5, 89.5], abs=3)


def test_a_card_is_ambiguous_only_when_an_occluder_hides_its_mark(collection_of_objects, rng):
    rows, _ = find_mark_pixels()
    assert rows.max() < 130
    mark_hidden, mark_visible = (
        add_occluder(CARDS["3"], band, np.s_[:]) for band in (np.s_[:140], np.s_[310:])
    )
    assert (
        collection_of_objects.predict(
            render_view(mark_hidden, rng, background=generate_background(5), stretch=1.2).pixels
        )
        == "ambiguous"
    )
    assert (
        collection_of_objects.predict(
            render_view(mark_visible, rng, background=generate_background(5), stretch=1.2).pixels
        )
        == "3"
    )


def test_an_example_may_have_a_background_of_its_own(build_collection, rng):
    def render_example(seed, background):
        return render_view(
            generate_artwork(seed),
            rng,
            background=generate_background(background),
            fill=(0.7, 0.75),
            stretch=1.2,
        )

    collection = build_collection({str(seed): render_example(seed, 10 + seed).pixels for seed in range(3)})
    query = render_example(1, 20)
    result = collection.classify(query.pixels)
    assert (result.reason, result.matches[0].class_id) == (None, "1")
    actual, expected = (each.astype(np.float32) for each in (result.matches[0].outline, query.outline))
    assert cv2.intersectConvexConvex(actual, expected)[0] > 0.7 * max(
        map(cv2.contourArea, (actual, expected))
    )


def test_a_shared_background_is_no_evidence(build_collection, rng):
    def render_on_shared_background(seed):
        return render_view(
            generate_artwork(seed), rng, background=generate_background(6), fill=(0.55, 0.8), stretch=1.3
        ).pixels

    collection = build_collection({str(seed): render_on_shared_background(seed) for seed in range(5)})
    assert [collection.predict(render_on_shared_background(seed)) for seed in range(5)] == list("01234")
    for pixels in (generate_background(6), render_on_shared_background(40), render_on_shared_background(41)):
        assert collection.predict(pixels) == "unknown"


def test_two_objects_are_multiple_and_detect_lists_repeats(collection_of_objects, rng):
    names = ["art-0", "art-0", "label", "5"]
    pixels, outlines = render_scene(
        [(OBJECTS | CARDS)[name] for name in names], generate_background(7, (1000, 800)), rng
    )
    assert collection_of_objects.predict(pixels) == "multiple"
    actual = collection_of_objects.detect(pixels).objects
    assert sorted(match.class_id for match in actual) == sorted(names)
    for name, outline in zip(names, outlines, strict=True):
        centres = [match.outline.mean(0) for match in actual if match.class_id == name]
        assert np.linalg.norm(centres - outline.mean(0), axis=1).min() < 15


def test_textureless_parts_on_a_uniform_background_are_detected_without_the_search(build_collection, rng):
    parts = {str(seed): generate_part(seed) for seed in range(4)}
    pixels, _ = render_scene(list(parts.values()), np.full((700, 900, 3), 255, np.uint8), rng)
    actual = build_collection(parts, scene_search=False).detect(pixels).objects
    assert sorted(match.class_id for match in actual) == list(parts)


def test_without_the_search_clutter_is_unknown_unless_a_mask_shows_where(build_collection, rng):
    collection = build_collection(OBJECTS, scene_search=False)
    view = render_view(OBJECTS["art-3"], rng, background=generate_background(8))
    mask = cv2.fillConvexPoly(
        np.zeros(view.pixels.shape[:2], np.uint8), view.outline.round().astype(np.int32), 255
    )
    assert collection.predict(view.pixels) == "unknown"
    assert collection.predict(view.pixels, mask) == "art-3"


def test_a_mirror_image_in_clutter_needs_allow_mirror(build_collection, collection_of_objects, rng):
    pixels = render_view(OBJECTS["art-0"][::-1].copy(), rng, background=generate_background(9)).pixels
    assert collection_of_objects.predict(pixels) == "unknown"
    assert build_collection(OBJECTS, allow_mirror=True).predict(pixels) == "art-0"
