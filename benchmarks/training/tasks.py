"""What the training command runs in its worker processes."""

from collections.abc import Sequence

import cv2
from threadpoolctl import threadpool_limits

from benchmarks.accuracy.photographs import score_image_set
from benchmarks.common.adapters import InProcessRecogniser
from benchmarks.common.manifest import ImageSet
from benchmarks.training.fitting import fit_model
from benchmarks.training.retaking import retake_photographs
from benchmarks.training.samples import QuerySample, collect_samples
from service.recognition.robust.gallery import RobustGallery
from service.recognition.robust.verification.model import load_model


def limit_threads() -> None:
    cv2.setNumThreads(1)
    threadpool_limits(1)


def collect_set_samples(image_set: ImageSet, withhold_classes: bool) -> list[QuerySample]:
    return list(collect_samples(image_set, load_model(), withhold_classes=withhold_classes))


def collect_retaken_samples(image_set: ImageSet, seed: int) -> list[QuerySample]:
    return collect_set_samples(retake_photographs(image_set, seed), withhold_classes=True)


def score_left_out_set(
    image_set: ImageSet, real_sets: Sequence[ImageSet], samples: Sequence[QuerySample]
) -> list[str]:
    files = {query.file for query in image_set.queries}
    excluded = {each.name for each in real_sets if any(query.file in files for query in each.queries)}
    model = fit_model(
        [each for each in samples if each.set_name not in excluded], [each.name for each in real_sets]
    )
    recogniser = InProcessRecogniser()
    recogniser.enrol(image_set.examples)
    assert isinstance(recogniser.gallery, RobustGallery)
    recogniser.gallery.catalogue.model = model
    return [image_set.name, *score_image_set(recogniser, image_set).format_cells()]
