"""The trial of a comparison's finalist: it enrols a training set, and classifies four sets of queries."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from service.imaging.image import DecodedImage
from service.imaging.resize import threshold_mask
from service.numeric.types import Array
from service.recognition.embedded.method import EmbeddedGallery
from service.recognition.interface import ClassificationResult, Gallery, Method, Source
from service.samples.augmentation import get_size, sample_pose, warp_onto_colour
from service.studies.labelled_examples import LabelledExamples, PendingEntry, enrol_examples
from service.studies.splits import Splits

# Returns the features of the images at some indices, with None for those that must be extracted.
FindFeatures = Callable[[Method, Array], Iterable[bytes | None]]


class QueryCounts(NamedTuple):
    validation: int = 210
    test: int = 300
    deformed: int = 75
    unknown: int = 75


QUERY_COUNTS = QueryCounts()  # the maxima of a trial, which bound the default method's time
_CLASSES_PER_UNKNOWN_CLASS = 5
_MAX_STRETCH = 1.5
_FRAME_RATIO, _MAX_OBJECT_SIDE = 1.4, 800  # a deformed query's side is their product at most


class QueryOutcome(NamedTuple):
    correct: bool  # the first match is of the query's class
    accepted: bool


class Trial(BaseModel):
    validation: list[QueryOutcome]
    test: list[QueryOutcome]
    deformed: list[QueryOutcome]
    unknown: list[QueryOutcome]


def run_trial(
    fit: Callable[[Array], Method],
    find_features: FindFeatures,
    examples: LabelledExamples,
    splits: Splits,
    seed: int,
    report_progress: Callable[[float], None],
) -> Trial:
    """Enrol the first split's training set with the method that `fit` returns for it, and run the queries.

    The queries depend only on `splits` and `seed`, so trials of different methods are paired. No image occurs
    twice among the validation, test and unknown queries, as the significance test requires.
    """
    rng, labels, training = np.random.default_rng(seed), examples.labels, splits.training[0]
    max_image_count = 2 * len(training) + sum(min(count, len(labels)) for count in QUERY_COUNTS)
    fractions = iter(np.linspace(0, 1, max_image_count, endpoint=False))

    def enrol(method: Method, indices: Array) -> _TrialGallery:
        return _TrialGallery(
            method, indices, examples, find_features, lambda: report_progress(next(fractions))
        )

    method = fit(training)
    gallery = enrol(method, training)
    validation = gallery.evaluate(rng.permutation(splits.validation[0])[: QUERY_COUNTS.validation])
    test = gallery.evaluate(rng.permutation(splits.test)[: QUERY_COUNTS.test])
    deformed = gallery.evaluate_deformed(rng.permutation(splits.test)[: QUERY_COUNTS.deformed], rng)
    unknown_indices = np.array(splits.unknown)
    if not splits.unknown:  # some classes are removed, and their training images become the unknown queries
        class_count = labels.max() + 1
        unknown_classes = rng.permutation(class_count)[: max(class_count // _CLASSES_PER_UNKNOWN_CLASS, 1)]
        is_unknown = np.isin(labels[training], unknown_classes)
        kept_indices, unknown_indices = training[~is_unknown], training[is_unknown]
        reduced_method = fit(kept_indices) if class_count > 2 else method
        if reduced_method.signature == method.signature:
            gallery.remove_classes(unknown_indices)
        else:
            gallery = enrol(reduced_method, kept_indices)
    unknown = gallery.evaluate(rng.permutation(unknown_indices)[: QUERY_COUNTS.unknown])
    return Trial(validation=validation, test=test, deformed=deformed, unknown=unknown)


class _TrialGallery:
    """A gallery whose example ids and class ids are the indices and labels of `examples`."""

    def __init__(
        self,
        method: Method,
        indices: Array,
        examples: LabelledExamples,
        find_features: FindFeatures,
        on_image: Callable[[], None],
    ) -> None:
        def load_sources(example_ids: Sequence[str]) -> Iterator[Source]:
            return examples.load(np.array(list(map(int, example_ids)), int))

        self._method, self._examples = method, examples
        self._find_features, self._on_image = find_features, on_image
        pending = [
            PendingEntry(str(index), str(examples.labels[index]), features)
            for index, features in zip(indices, find_features(method, indices), strict=True)
        ]
        self._gallery: Gallery = enrol_examples(method, pending, load_sources, on_image)

    def remove_classes(self, indices: Array) -> None:
        """`indices` must hold every enrolled example of its classes."""
        self._gallery.remove(list(map(str, indices)))
        self._gallery.set_means(dict.fromkeys(map(str, self._examples.labels[indices])))

    def evaluate(self, indices: Array) -> list[QueryOutcome]:
        return self._score_results(indices, self._classify(indices))

    def evaluate_deformed(self, indices: Array, rng: np.random.Generator) -> list[QueryOutcome]:
        images = (deform_image(source.image, rng) for source in self._examples.load(indices))
        return self._score_results(indices, (self._gallery.classify(image, 1) for image in images))

    def _classify(self, indices: Array) -> Iterator[ClassificationResult]:
        gallery = self._gallery
        if not isinstance(gallery, EmbeddedGallery):
            yield from (gallery.classify(source.image, 1) for source in self._examples.load(indices))
            return
        # This method describes queries as it does examples, so known features spare their decoding.
        known_features = list(self._find_features(self._method, indices))
        sources = self._examples.load(indices[[features is None for features in known_features]])
        for features in known_features:
            if features is None:
                yield gallery.classify(next(sources).image, 1)
            else:
                yield gallery.classify_features(features, 1)

    def _score_results(self, indices: Array, results: Iterable[ClassificationResult]) -> list[QueryOutcome]:
        outcomes = []
        for index, result in zip(indices, results, strict=True):
            self._on_image()
            labels = self._examples.acceptable_labels.get(index, [self._examples.labels[index]])
            outcomes.append(score_result(result, set(map(str, labels))))
        return outcomes


def score_result(result: ClassificationResult, class_ids: Collection[str]) -> QueryOutcome:
    is_correct = bool(result.matches) and result.matches[0].class_id in class_ids
    return QueryOutcome(is_correct, result.reason is None)


def deform_image(image: DecodedImage, rng: np.random.Generator) -> DecodedImage:
    """Apply a random affine transform, on a background of the image's median border colour."""
    pixels = image.to_uint8()
    side = int(_FRAME_RATIO * min(max(pixels.shape[:2]), _MAX_OBJECT_SIDE))
    size = side, side
    pose = sample_pose(rng, get_size(pixels), size, stretch=_MAX_STRETCH)
    border = np.vstack([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    colour = np.median(border, axis=0).astype(np.uint8).tolist()
    mask = None if image.mask is None else threshold_mask(warp_onto_colour(image.mask, pose, size, [0]), 127)
    return DecodedImage(warp_onto_colour(pixels, pose, size, colour), mask, size)
