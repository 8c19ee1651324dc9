"""The labelled images of a study, and the models and galleries that are built from them."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from service.errors import NoObjectError
from service.numeric.types import Array, Floats
from service.recognition.embedded.descriptors import compute_descriptors, split_descriptor_names
from service.recognition.embedded.model import EmbeddingModel, fit_model
from service.recognition.embedded.projections import select_fitting_sample
from service.recognition.in_memory import build_gallery
from service.recognition.interface import Entry, Gallery, Method, Source
from ume_client.schemas.jobs import RefitRequest

_MIN_DEFAULT_DIMENSIONS, _MAX_DEFAULT_DIMENSIONS = 16, 256


class LabelledExamples(NamedTuple):
    labels: Array  # each example's class, numbered from 0
    load: Callable[[Array], Iterator[Source]]
    acceptable_labels: Mapping[int, Collection[int]] = {}  # by index, for queries; replaces `labels`


class PendingEntry(NamedTuple):
    example_id: str
    class_id: str
    features: bytes | None = None  # None if they must be extracted; empty if there is no object


def enrol_examples(
    method: Method,
    pending: Sequence[PendingEntry],
    load_sources: Callable[[Sequence[str]], Iterator[Source]],
    on_example: Callable[[], object] = lambda: None,
) -> Gallery:
    """Return a gallery of the examples in which `method` finds an object. `load_sources` takes their ids."""
    sources = load_sources([entry.example_id for entry in pending if entry.features is None])
    entries = []
    for example_id, class_id, features in pending:
        on_example()
        if features is None:
            with contextlib.suppress(NoObjectError):
                features = method.extract_features(next(sources))
        if features:
            entries.append(Entry(example_id, class_id, features))
    return build_gallery(method, entries, lambda example_id: next(load_sources([example_id])).image)


def fit_model_to_examples(
    examples: LabelledExamples, training: Array, request: RefitRequest, descriptors: Floats | None = None
) -> EmbeddingModel:
    """Fit the embedding of `request` to the `training` indices. k defaults to classes − 1, within bounds.

    `descriptors` holds the (n, d) descriptors of all examples, if they have been computed already.
    """
    settings, chosen = request.settings, training[select_fitting_sample(examples.labels[training])]
    assert settings.descriptor and settings.embedding
    parts, labels = split_descriptor_names([settings.descriptor]), examples.labels[chosen]
    if descriptors is None:
        sources = examples.load(chosen)
        vectors = np.array([np.concatenate(compute_descriptors(source.image, parts)) for source in sources])
    else:
        vectors = descriptors[chosen]
    k = settings.dimensions or int(
        np.clip(len(np.unique(labels)) - 1, _MIN_DEFAULT_DIMENSIONS, _MAX_DEFAULT_DIMENSIONS)
    )
    return fit_model(vectors, labels, settings.embedding, k, request.neighbours)
