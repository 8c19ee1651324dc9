"""Presents an evaluation's queries to a comparison as further labelled images."""

from collections.abc import Iterator

import numpy as np

from service.errors import ConflictError, NotFoundError
from service.jobs.context import TaskContext
from service.jobs.query_images import load_query_image
from service.numeric.types import Array
from service.recognition.interface import Source
from service.recognition.robust.method import QUERY_SIDE
from service.studies.labelled_examples import LabelledExamples
from service.ume.moments import GREY_VALUE_COUNT

UNENROLLED_LABEL = -1
_NO_MOMENTS = np.zeros((GREY_VALUE_COUNT, 3))  # only enrolment reads them, and queries are never enrolled


def append_queries(examples: LabelledExamples, context: TaskContext, evaluation_id: str) -> LabelledExamples:
    """Return `examples` followed by the spec's queries, each under the first of its enrolled labels."""
    spec, example_count = context.spec, len(examples.labels)
    queries = context.store.jobs.get_query_store(evaluation_id)
    index_by_label = {
        each.label: int(index) for each, index in zip(spec.examples, examples.labels, strict=True)
    }
    acceptable_labels = {
        index: [index_by_label[label] for label in query.labels if label in index_by_label]
        for index, query in enumerate(spec.queries, example_count)
    }

    def load_sources(indices: Array) -> Iterator[Source]:
        example_sources = examples.load(indices[indices < example_count])
        for index in indices:
            if index < example_count:
                yield next(example_sources)
                continue
            try:
                image = load_query_image(queries, spec.queries[index - example_count].id, QUERY_SIDE)
            except NotFoundError:
                raise ConflictError(
                    f"The evaluation {evaluation_id} was deleted, with its queries."
                ) from None
            yield Source(image, _NO_MOMENTS)

    query_labels = [next(iter(labels), UNENROLLED_LABEL) for labels in acceptable_labels.values()]
    return LabelledExamples(np.append(examples.labels, query_labels), load_sources, acceptable_labels)
