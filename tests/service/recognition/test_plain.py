import numpy as np
import pytest

from benchmarks.common.adapters import InProcessRecogniser
from service.errors import NoObjectError
from service.imaging.decoding import decode_image
from service.imaging.limits import Limits
from service.recognition.interface import Entry, QueryOptions
from service.samples.augmentation import encode_image, render_view
from service.samples.objects import generate_artwork

ART = [generate_artwork(seed) for seed in range(5)]


def build_recogniser(examples=None, **settings):
    plain = InProcessRecogniser(method="plain", **settings)
    plain.enrol(examples or [(f"art-{seed}", encode_image(ART[seed])) for seed in range(4)])
    return plain


def classify_pixels(plain, pixels, limit=5):
    return plain.gallery.classify(decode_image(encode_image(pixels), Limits()), limit)


@pytest.mark.parametrize("classifier", ["mean", "nearest"])
def test_a_deformed_object_is_recognised_and_outlined(classifier, rng):
    view = render_view(ART[2], rng, frame=(700, 600))
    result = classify_pixels(build_recogniser(classifier=classifier), view.pixels)
    assert (result.reason, result.matches[0].class_id) == (None, "art-2")
    assert np.abs(result.matches[0].outline - view.outline).max() < 8
    assert [match.distance for match in result.matches] == sorted(match.distance for match in result.matches)


def test_another_object_is_unknown_even_beside_a_single_class():
    result = classify_pixels(build_recogniser([("only", encode_image(ART[0]))]), ART[4], limit=1)
    assert (result.reason, len(result.matches)) == ("unknown", 1)


def test_the_classifiers_differ_on_a_class_of_unlike_examples():
    examples = [("mixed", encode_image(image)) for image in ART[:3]]
    assert classify_pixels(build_recogniser(examples, classifier="mean"), ART[1]).reason == "unknown"
    nearest = classify_pixels(build_recogniser(examples, classifier="nearest"), ART[1])
    assert (nearest.reason, nearest.matches[0].example_id) == (None, "1")


def test_affine_duplicates_are_ambiguous_and_reported_as_lookalikes():
    six, nine = encode_image(ART[0]), encode_image(np.rot90(ART[0], 2))
    plain = build_recogniser([("six", six), ("nine", nine), ("other", encode_image(ART[1]))])
    assert classify_pixels(plain, ART[0], limit=1).reason == "ambiguous"
    assert plain.gallery.review_example(
        Entry("0", "six", plain.build_entry("six", six).features)
    ).confusable_class_ids == ["nine"]


def test_one_grey_level_has_no_shape_information_so_it_is_never_accepted():
    square, triangle = np.pad(np.full((40, 40), 200, np.uint8), 10), np.tri(60, dtype=np.uint8) * 200
    result = classify_pixels(build_recogniser([("square", encode_image(square))]), triangle)
    assert (result.reason, result.matches[0].transform) == ("ambiguous", None)


def test_a_removed_class_is_not_named():
    plain = build_recogniser()
    plain.gallery.remove(["1"])
    plain.gallery.set_means({"art-1": None})
    assert {match.class_id for match in classify_pixels(plain, ART[1]).matches} == {"art-0", "art-2", "art-3"}


@pytest.mark.parametrize("blank", [np.zeros((50, 50), np.uint8), np.full((1, 1), 200, np.uint8)])
def test_a_blank_image_is_no_example_and_an_unknown_query(blank):
    plain = build_recogniser()
    assert classify_pixels(plain, blank).reason == "unknown"
    with pytest.raises(NoObjectError):
        plain.build_entry("blank", encode_image(blank))


def test_an_excluded_near_duplicate_prevents_a_wrong_label():
    variant = ART[0].copy()
    variant[:20, :20] = 255
    plain = build_recogniser([("included", encode_image(ART[0])), ("excluded", encode_image(variant))])
    query = decode_image(encode_image(variant), Limits())
    result = plain.gallery.classify(query, 5, QueryOptions(class_ids={"included"}))
    assert result.reason is not None
    assert [(match.class_id, match.score > 0.8) for match in result.matches] == [("included", True)]
