"""Runs the search on labelled queries, and records what the model reads at each location."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.common.adapters import InProcessRecogniser
from benchmarks.common.manifest import ImageSet, Query
from service.imaging.decoding import decode_image
from service.imaging.limits import Limits
from service.imaging.working_copy import unpack_working_copy
from service.numeric.types import Array, Floats
from service.recognition.in_memory import build_gallery
from service.recognition.robust.gallery import RobustGallery
from service.recognition.robust.method import QUERY_SIDE
from service.recognition.robust.verification.model import DecisionModel

FOLD_COUNT = 4


class LocationSample(NamedTuple):
    metrics: Floats  # (candidates, inputs)
    is_correct: Array  # (candidates,)


class QuerySample(NamedTuple):
    set_name: str
    is_enrolled: bool
    locations: list[LocationSample]


def reverse_roles(image_set: ImageSet) -> ImageSet:
    """Enrol one query of each class as a snapshot, and make queries of the examples and of the rest."""
    by_label = defaultdict[str, list[Query]](list)
    for query in image_set.queries:
        if len(query.labels) == 1:
            by_label[query.labels[0]].append(query)
    shot_count = max(len(image_set.examples) // len(dict(image_set.examples)), 1)
    examples = [
        (label, query.file)
        for number, (label, queries) in enumerate(by_label.items())
        for query in (
            queries[(number + shot * len(queries) // shot_count) % len(queries)] for shot in range(shot_count)
        )
    ]
    enrolled = {file for _, file in examples}
    queries = [
        Query([each for each in labels if each in by_label], file)
        for labels, file in (*image_set.queries, *(([label], file) for label, file in image_set.examples))
        if file not in enrolled
    ]
    return ImageSet(image_set.name, examples, queries)


def collect_samples(
    image_set: ImageSet, model: DecisionModel, *, withhold_classes: bool
) -> Iterator[QuerySample]:
    """`withhold_classes` also runs each query without its class, to have more that are not enrolled."""
    recogniser = InProcessRecogniser()
    entries = [recogniser.build_entry(label, file) for label, file in image_set.examples]
    labels = sorted({entry.class_id for entry in entries})
    for withheld in [
        set(),
        *(set(labels[fold::FOLD_COUNT]) for fold in range(FOLD_COUNT * withhold_classes)),
    ]:
        kept = [entry for entry in entries if entry.class_id not in withheld]
        gallery = build_gallery(
            recogniser.method, kept, lambda each: unpack_working_copy(recogniser.copies[each])
        )
        assert isinstance(gallery, RobustGallery)
        gallery.catalogue.model = model
        for query in image_set.queries:
            if not withheld or (query.labels and withheld.issuperset(query.labels)):
                is_enrolled = bool(query.labels) and not withheld
                yield QuerySample(image_set.name, is_enrolled, _record_locations(gallery, query))


def _record_locations(gallery: RobustGallery, query: Query) -> list[LocationSample]:
    search = gallery.search(decode_image(query.file, Limits(), QUERY_SIDE)).search
    index = gallery.catalogue.index
    return [
        LocationSample(
            each.metrics,
            np.array([index.get_class(result.row).id in query.labels for result in each.candidates]),
        )
        for each in search.locations
        if not each.best.is_mirrored
    ]


def select_training_locations(sample: QuerySample) -> Sequence[LocationSample]:
    """The true class counts at its most probable location only, since elsewhere its pose is uncertain."""
    with_class = [each for each in sample.locations if each.is_correct.any()]
    first = max(with_class, key=lambda each: bool(each.is_correct[0]), default=None)
    return [each for each in sample.locations if each is first or not each.is_correct.any()]
