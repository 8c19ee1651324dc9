import numpy as np
import pytest

from service.errors import InvalidInputError, NoObjectError
from service.imaging.image import DecodedImage
from service.recognition.embedded.method import EmbeddedMethod
from service.recognition.interface import Entry, QueryOptions, Source
from service.studies.labelled_examples import LabelledExamples, fit_model_to_examples
from tests.support.jobs import generate_view_file
from ume_client.schemas.jobs import RefitRequest
from ume_client.schemas.settings import CollectionSettings

CLASSES, VIEWS = 6, 4


def build_source(seed, number):
    return Source(DecodedImage(generate_view_file(seed, number), None, (128, 128)), None)


def fit_embedding(embedding):
    settings = CollectionSettings(method="embedded", descriptor="hog+colour", embedding=embedding)
    labels = np.arange(CLASSES * VIEWS) // VIEWS
    examples = LabelledExamples(
        labels, lambda indices: (build_source(*divmod(int(item), VIEWS)) for item in indices)
    )
    request = RefitRequest(collection="tiles", settings=settings)
    return settings, fit_model_to_examples(examples, np.arange(len(labels)), request).to_bytes()


def build_entry(method, seed, number, class_id=None):
    return Entry(
        f"{seed}-{number}", class_id or str(seed), method.extract_features(build_source(seed, number))
    )


@pytest.fixture(scope="module", params=["fda", "dne", "none"])
def method(request):
    return EmbeddedMethod(*fit_embedding(request.param))


@pytest.fixture
def gallery(method):
    gallery = method.create_gallery(None)
    gallery.add([build_entry(method, seed, number) for seed in range(CLASSES) for number in range(VIEWS)])
    return gallery


def test_new_views_are_accepted_with_falling_scores(gallery):
    for seed in range(CLASSES):
        result = gallery.classify(build_source(seed, 4).image, 3)
        assert (result.reason, result.matches[0].example_id) == (None, f"{seed}-3")
        scores = [match.score for match in result.matches]
        assert 1 >= scores[0] > 0.5 > scores[1] >= scores[2] >= 0
    assert [match.class_id for match in gallery.detect(build_source(2, 4).image).objects] == ["2"]


def test_other_objects_are_unknown_even_when_one_class_is_left(gallery):
    unknown_images = [build_source(seed, 0).image for seed in range(100, 130)]
    assert {gallery.classify(item, 1).reason for item in unknown_images} == {"unknown"}
    gallery.remove([f"{seed}-{number}" for seed in range(1, CLASSES) for number in range(VIEWS)])
    assert {gallery.classify(item, 1).reason for item in unknown_images} == {"unknown"}
    result = gallery.classify(build_source(0, 4).image, 5)
    assert (result.reason, [match.class_id for match in result.matches]) == (None, ["0"])
    assert gallery.detect(unknown_images[0]).objects == []


def test_a_class_enrolled_after_the_fit_counts_at_once(method, gallery):
    gallery.add([build_entry(method, 50, 0)])
    result = gallery.classify(build_source(50, 1).image, 1)
    assert (result.reason, result.matches[0].class_id) == (None, "50")


def test_one_image_under_two_labels_is_ambiguous_and_reported(method, gallery):
    duplicate = build_entry(method, 1, 0, "twin")._replace(example_id="copy")
    gallery.add([duplicate])
    assert gallery.review_example(duplicate).confusable_class_ids == ["1"]
    assert gallery.review_example(build_entry(method, 2, 0)).confusable_class_ids == []
    assert gallery.classify(build_source(1, 0).image, 2).reason == "ambiguous"


def test_a_blank_image_is_no_example_and_is_unknown(method, gallery):
    blank = DecodedImage(np.full((9, 9, 3), (200, 10, 10), np.uint8), None, (9, 9))
    with pytest.raises(NoObjectError):
        method.extract_features(Source(blank, None))
    assert gallery.classify(blank, 1).reason == "unknown"
    assert method.create_gallery(None).classify(build_source(0, 0).image, 1).reason == "unknown"


def test_a_damaged_or_foreign_model_is_refused():
    settings, model = fit_embedding("fda")
    for damaged in (b"", b"\2" + model[1:], model[:-1], model[:-4] + b"\xff" * 4):
        with pytest.raises(InvalidInputError):
            EmbeddedMethod(settings, damaged)
    with pytest.raises(InvalidInputError):
        EmbeddedMethod(settings.model_copy(update={"descriptor": "lbp"}), model)


def test_options_restrict_the_classes_and_set_the_threshold(gallery, method):
    query = build_source(2, 4).image
    assert gallery.classify(query, 3, QueryOptions(class_ids={"2", "3"})).reason is None
    assert gallery.classify(query, 3, QueryOptions(min_score=1)).reason is not None
    assert gallery.classify(query, 3, QueryOptions(class_ids=set())).matches == []
    gallery.add([build_entry(method, 2, 4, "excluded-near-duplicate")])
    result = gallery.classify(query, 3, QueryOptions(min_score=0, class_ids={"2"}))
    assert result.reason is not None
    assert [match.class_id for match in result.matches] == ["2"]
