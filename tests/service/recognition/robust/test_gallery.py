import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.numeric.geometry import transform_points
from service.samples.augmentation import composite_image, get_corners, render_view
from service.samples.objects import generate_artwork, generate_card, generate_logo, generate_part

ARTWORK = {f"art-{seed}": generate_artwork(seed) for seed in range(12)}
seeds = st.integers(0, 2**32 - 1)
colours = st.tuples(*[st.integers(0, 255)] * 3)


def to_grey(image):
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def draw_glyph(text):
    canvas = np.full((200, 200, 3), 255, np.uint8)
    cv2.putText(canvas, text, (50, 160), cv2.FONT_HERSHEY_SIMPLEX, 5, (0, 0, 0), 14)
    return canvas


@pytest.fixture(scope="module")
def artwork_collection(build_collection):
    return build_collection(ARTWORK, scene_search=False)


@given(name=st.sampled_from(list(ARTWORK)), seed=seeds, background=colours)
def test_any_affine_view_on_any_uniform_background_gives_label_transform_and_outline(
    artwork_collection, name, seed, background
):
    view = render_view(ARTWORK[name], np.random.default_rng(seed), background=background, sigma=0.01)
    result = artwork_collection.classify(view.pixels)
    best = result.matches[0]
    assert (result.reason, best.class_id) == (None, name)
    size = np.ptp(view.outline, axis=0).max()
    assert (
        np.abs(transform_points(best.transform, get_corners(ARTWORK[name])) - view.outline).max()
        < 0.02 * size
    )
    assert np.abs(best.outline - view.outline).max() < 0.02 * size


@given(seed=seeds, sigma=st.sampled_from([0.1, 0.3, 0.5]))
def test_noise_neither_hides_an_object_nor_accepts_an_unknown_one(artwork_collection, seed, sigma):
    rng = np.random.default_rng(seed)
    assert (
        artwork_collection.predict(render_view(to_grey(ARTWORK["art-3"]), rng, sigma=sigma).pixels) == "art-3"
    )
    assert (
        artwork_collection.predict(
            render_view(to_grey(generate_artwork(100 + seed % 50)), rng, sigma=sigma).pixels
        )
        == "unknown"
    )


@given(seed=seeds, gain=st.floats(0.5, 1), gamma=st.floats(0.7, 1.4))
def test_gain_and_gamma_change_nothing(artwork_collection, seed, gain, gamma):
    pixels = render_view(ARTWORK["art-5"], np.random.default_rng(seed), background=235).pixels
    assert artwork_collection.predict((255 * gain * (pixels / 255) ** gamma).astype(np.uint8)) == "art-5"


def test_matches_are_distinct_classes_best_first_and_only_the_accepted_one_passes(artwork_collection, rng):
    matches = artwork_collection.classify(render_view(ARTWORK["art-1"], rng).pixels).matches
    scores = [match.score for match in matches]
    assert len({match.class_id for match in matches}) == 5
    assert scores == sorted(scores, reverse=True)
    assert scores[0] > 0.9 > 0.1 > scores[1]
    assert matches[0].distance < min(match.distance for match in matches[1:])


def test_a_colour_query_matches_a_grey_example(build_collection, rng):
    collection = build_collection({name: to_grey(image) for name, image in list(ARTWORK.items())[:3]})
    assert collection.predict(render_view(ARTWORK["art-2"], rng, background=(20, 90, 160)).pixels) == "art-2"


@pytest.mark.parametrize("blur", [1.5, 3])
def test_a_blurred_query_is_recognised(artwork_collection, rng, blur):
    pixels = render_view(ARTWORK["art-4"], rng, background=240).pixels
    assert artwork_collection.predict(cv2.GaussianBlur(pixels, (0, 0), blur)) == "art-4"


@pytest.mark.parametrize(
    "pixels", [np.zeros((1, 1)), np.full((200, 300), 90), np.zeros((9, 900)), np.eye(8) * 255]
)
def test_an_image_with_no_object_is_unknown(artwork_collection, pixels):
    assert artwork_collection.predict(pixels.astype(np.uint8)) == "unknown"


@given(seed=seeds, mark=st.sampled_from("2358"))
def test_near_duplicates_are_distinguished_and_an_unenrolled_one_is_unknown(near_duplicates, seed, mark):
    pixels = render_view(
        generate_card(0, mark), np.random.default_rng(seed), background=(40, 110, 70), sigma=0.02
    ).pixels
    assert near_duplicates.predict(pixels) == ("unknown" if mark == "8" else mark)


@pytest.fixture(scope="module")
def near_duplicates(build_collection):
    return build_collection({mark: generate_card(0, mark) for mark in "235"})


def test_a_lone_example_does_not_accept_its_near_duplicate(build_collection, rng):
    collection = build_collection({"3": generate_card(1, "3")})
    assert collection.predict(render_view(generate_card(1, "8"), rng, background=30).pixels) == "unknown"
    assert collection.predict(generate_card(1, "8")) == "unknown"


def test_every_card_of_a_deck_is_found(build_collection, rng):
    marks = [letter + digit for letter in "AEKX" for digit in "1234567"]
    deck = build_collection({mark: generate_card(2, mark) for mark in marks}, scene_search=False)
    assert [
        deck.predict(render_view(generate_card(2, mark), rng, frame=(600, 600), background=40).pixels)
        for mark in marks
    ] == marks


def test_another_colourway_is_unknown(build_collection, rng):
    collection = build_collection({"first": ARTWORK["art-0"]})
    assert (
        collection.predict(render_view(ARTWORK["art-0"][..., [1, 2, 0]], rng, background=250).pixels)
        == "unknown"
    )


def test_a_mirror_image_is_refused_unless_allowed(build_collection, rng):
    parts = {f"part-{seed}": generate_part(seed) for seed in range(3)}
    left_hand = render_view(generate_part(1)[:, ::-1].copy(), rng, background=255).pixels
    assert build_collection(parts).predict(left_hand) == "mirrored"
    assert build_collection(parts, allow_mirror=True).predict(left_hand) == "part-1"


def test_mirror_images_may_be_two_classes(build_collection, rng):
    letters = {"F": draw_glyph("F"), "back-to-front": draw_glyph("F")[:, ::-1].copy()}
    collection = build_collection(letters)
    assert [
        collection.predict(render_view(image, rng, background=255).pixels) for image in letters.values()
    ] == list(letters)


def test_affinely_equivalent_classes_are_ambiguous(build_collection, rng):
    collection = build_collection(
        {"6": draw_glyph("6"), "9": draw_glyph("6")[::-1, ::-1].copy(), "4": draw_glyph("4")}
    )
    result = collection.classify(render_view(draw_glyph("6"), rng, background=255).pixels)
    assert result.reason == "ambiguous"
    assert {match.class_id for match in result.matches[:2]} == {"6", "9"}


@pytest.mark.parametrize(
    ("generate", "background"),
    [
        (generate_part, (0, 0, 0)),
        (generate_part, (30, 60, 200)),
        (generate_logo, (230, 230, 240)),
        (generate_logo, (200, 170, 40)),
    ],
)
def test_a_shape_with_holes_is_recognised_on_another_background(build_collection, rng, generate, background):
    collection = build_collection({str(seed): generate(seed) for seed in range(3)}, scene_search=False)
    image = generate(1)
    pose = render_view(image, rng, frame=(500, 500)).transform
    canvas = np.full((500, 500, 3), background, np.uint8)
    query = composite_image(image, pose, canvas, np.uint8(255) * (image.min(2) < 200))
    assert collection.predict(query) == "1"


def test_a_design_that_is_the_same_upside_down_is_ranked_among_many(build_collection, rng):
    halves = [generate_artwork(seed, (240, 170)) for seed in range(60)]
    designs = {str(number): np.vstack([half, half[::-1, ::-1]]) for number, half in enumerate(halves)}
    collection = build_collection(designs, scene_search=False)
    names = list(designs)[::6]
    assert [collection.predict(render_view(designs[name], rng, sigma=0.05).pixels) for name in names] == names


@pytest.mark.parametrize("limits", [{"min_scale": 0.8}, {"max_scale": 0.3}, {"max_stretch": 1.2}])
def test_a_pose_past_the_limits_is_out_of_range(build_collection, limits):
    pose = np.array([[0.6, 0, 60], [0, 0.4, 90], [0, 0, 1]])
    pixels = composite_image(ARTWORK["art-0"], pose, np.zeros((300, 400, 3), np.uint8))
    assert build_collection({"a": ARTWORK["art-0"]}, **limits).predict(pixels) == "out_of_range"
    assert (
        build_collection({"a": ARTWORK["art-0"]}, min_scale=0.45, max_scale=0.55, max_stretch=1.6).predict(
            pixels
        )
        == "a"
    )


def test_a_removed_example_is_forgotten_and_the_others_stay(build_collection, rng):
    collection = build_collection(dict(list(ARTWORK.items())[:3]))
    pixels = render_view(ARTWORK["art-1"], rng).pixels
    collection.gallery.remove([collection.classify(pixels).matches[0].example_id])
    assert collection.predict(pixels) == "unknown"
    assert collection.predict(render_view(ARTWORK["art-2"], rng).pixels) == "art-2"
