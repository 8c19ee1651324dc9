"""The first paper's experiment: deformed, noisy views of a few images, classified at each σ and M."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import cv2
import numpy as np

from service.imaging.image import DecodedImage
from service.imaging.luma import convert_to_grey
from service.imaging.resize import downscale_image
from service.numeric.types import Array, Floats
from service.recognition.interface import Method, Source
from service.samples.augmentation import composite_image, get_size, sample_pose
from service.studies.labelled_examples import PendingEntry, enrol_examples
from service.studies.trials import score_result
from service.ume.moments import compute_grey_moments, compute_level_moments
from service.ume.subspaces import compute_column_spaces, compute_extrinsic_mean, find_nearest_subspaces
from ume_client.schemas.jobs import Classifier, NoisePoint, RobustnessRequest

DEFAULT_METHOD_VIEWS = (3, 4)  # of each image's training and test views; it costs far more than `plain`
_RENDERING_FRACTION = 0.1  # of a run's time


class NoisyView(NamedTuple):
    """A view with one noise sample, which every σ scales: common random numbers reduce the variance."""

    label: int
    training: bool
    for_default: bool
    clean: Floats
    noise: Floats

    def add_noise(self, sigma: float) -> Floats:
        return np.asarray(cv2.scaleAdd(self.noise, sigma, self.clean), np.float32)

    def to_image(self, sigma: float) -> DecodedImage:
        return DecodedImage(self.add_noise(sigma)[..., None], None, get_size(self.clean))


def run_once(
    images: Iterable[DecodedImage],
    default: Method,
    request: RobustnessRequest,
    rng: np.random.Generator,
    report_progress: Callable[[float], None],
) -> list[NoisePoint]:
    """One run, in which each image is a class. The request has its preset filled in."""
    grey_moments, labels, training_flags, for_default = [], [], [], []
    for label, image in enumerate(images):
        for view in _generate_views(image, label, request, rng):
            grey_moments.append([compute_grey_moments(view.add_noise(sigma)) for sigma in request.sigmas])
            labels.append(label)
            training_flags.append(view.training)
            for_default += [view] * view.for_default
        report_progress(_RENDERING_FRACTION * (label + 1) / request.classes)
    points = []
    for index, sigma in enumerate(request.sigmas):
        stack = np.array([by_sigma[index] for by_sigma in grey_moments])
        for levels in request.levels:
            outcomes = _classify_with_plain(
                compute_level_moments(stack, levels), np.array(labels), np.array(training_flags)
            )
            points += [
                _build_noise_point(sigma, classifier, levels, correct)
                for classifier, correct in outcomes.items()
            ]
        points.append(
            _build_noise_point(sigma, "robust", None, _classify_with_method(default, for_default, sigma))
        )
        report_progress(_RENDERING_FRACTION + (1 - _RENDERING_FRACTION) * (index + 1) / len(request.sigmas))
    return points


def _generate_views(
    image: DecodedImage, label: int, request: RobustnessRequest, rng: np.random.Generator
) -> Iterator[NoisyView]:
    """Grey views on black, with values from 0 to 1 before the noise, which is not clipped."""
    assert request.size and request.training_views and request.test_views
    image = downscale_image(image, max(image.pixels.shape[:2]) / request.size)
    grey = convert_to_grey(image.to_uint8()) / np.float32(255)
    black = np.zeros((request.size, request.size), np.float32)
    counts = request.training_views, request.test_views
    for training, count, for_default in zip((True, False), counts, DEFAULT_METHOD_VIEWS, strict=True):
        for index in range(count):
            pose = sample_pose(rng, get_size(grey), get_size(black), stretch=request.max_stretch)
            noise = rng.standard_normal(black.shape, np.float32)
            if request.noise_on == "object":
                noise *= composite_image(np.ones_like(grey), pose, black, image.mask) > 0
            yield NoisyView(
                label, training, index < for_default, composite_image(grey, pose, black, image.mask), noise
            )


def _classify_with_plain(level_moments: Floats, labels: Array, is_training: Array) -> dict[Classifier, Array]:
    """Return whether each classifier labels each test view correctly, from (views, M, 3) `level_moments`."""
    bases = compute_column_spaces(level_moments)
    training, tests = list(compress(bases, is_training)), list(compress(bases, ~is_training))
    training_labels, test_labels = labels[is_training], labels[~is_training]
    means = [
        compute_extrinsic_mean(list(compress(training, training_labels == label)))
        for label in range(labels.max() + 1)
    ]
    return {
        "mean": find_nearest_subspaces(tests, means) == test_labels,
        "nearest": training_labels[find_nearest_subspaces(tests, training)] == test_labels,
    }


def _classify_with_method(method: Method, views: Sequence[NoisyView], sigma: float) -> list[bool]:
    sources = {
        str(index): _build_source(view.to_image(sigma)) for index, view in enumerate(views) if view.training
    }
    pending = [PendingEntry(key, str(views[int(key)].label)) for key in sources]
    gallery = enrol_examples(method, pending, lambda keys: (sources[key] for key in keys))
    return [
        score_result(gallery.classify(view.to_image(sigma), 1), {str(view.label)}).correct
        for view in views
        if not view.training
    ]


def _build_source(image: DecodedImage) -> Source:
    return Source(
        DecodedImage(image.to_uint8(), None, image.size), compute_grey_moments(image.pixels[..., 0])
    )


def _build_noise_point(
    sigma: float, classifier: Classifier, levels: int | None, correct: Sequence[bool] | Array
) -> NoisePoint:
    return NoisePoint(
        sigma=sigma,
        classifier=classifier,
        levels=levels,
        accuracy=float(np.mean(correct)),
        accuracy_spread=0,
        queries=len(correct),
    )


def average_runs(runs: Sequence[Sequence[NoisePoint]]) -> list[NoisePoint]:
    points = []
    for repeats in zip(*runs, strict=True):
        values = [point.accuracy for point in repeats]
        overall = {"accuracy": float(np.mean(values)), "accuracy_spread": float(np.std(values))}
        points.append(
            repeats[0].model_copy(update={**overall, "queries": sum(item.queries for item in repeats)})
        )
    return points
