import numpy as np

from service.imaging.image import DecodedImage
from service.recognition.factory import build_method
from service.recognition.interface import ClassificationResult, Source
from service.recognition.plain import PlainGallery, compute_image_moments
from service.samples.augmentation import composite_image, sample_pose, warp_onto_colour
from service.samples.objects import generate_tile
from service.studies.labelled_examples import LabelledExamples
from service.studies.splits import split_examples
from service.studies.trials import run_trial
from ume_client.schemas.jobs import Split
from ume_client.schemas.settings import CollectionSettings


def test_a_trial_queries_no_image_twice_except_to_deform_it(monkeypatch):
    labels, queries = np.arange(24) // 8, []
    images = [DecodedImage(generate_tile(seed), None, (128, 128)) for seed in range(24)]
    sources = [Source(image, compute_image_moments(image)) for image in images]
    examples = LabelledExamples(labels, lambda indices: (sources[index] for index in indices))

    def record_query(gallery, image, limit):
        queries.append(image)
        return ClassificationResult([], "unknown")

    monkeypatch.setattr(PlainGallery, "classify", record_query)
    splits = split_examples(list(map(str, labels)), [""] * 24, Split(), 0)
    method = build_method(CollectionSettings(method="plain"))
    run_trial(lambda _: method, lambda _, indices: [None] * len(indices), examples, splits, 0, lambda _: None)
    assert len(set(map(id, queries))) == len(queries) == 9 + 3 + 3 + 4  # validation, test, deformed, unknown


def test_warping_onto_a_colour_equals_compositing(rng):
    tile, colour = generate_tile(0), [200, 30, 90]
    pose = sample_pose(rng, tile.shape[1::-1], (180, 160))
    expected = composite_image(tile, pose, np.full((160, 180, 3), colour, np.uint8))
    assert np.abs(warp_onto_colour(tile, pose, (180, 160), colour).astype(int) - expected).max() <= 2
