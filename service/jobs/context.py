"""The context that a task handler receives."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from service.errors import ConflictError
from service.jobs.spec import JobSpec, Task
from service.numeric.types import Array
from service.recognition.factory import needs_refit
from service.recognition.interface import Method, Source
from service.store.collection_reader import Store
from service.store.job_store import COLLECTION_DELETED
from service.store.records import unpack_source
from service.studies.labelled_examples import LabelledExamples
from ume_client.schemas.jobs import JobResult

TaskOutputs = Mapping[str, bytes]  # by name, for later tasks to read

_FEATURES_PER_READ = 256


class JobOutput(NamedTuple):
    """What a job's last task returns."""

    result: JobResult
    report_parts: TaskOutputs


class JobEndedError(Exception):
    """The job was cancelled, or failed in another task, so this task must stop."""


class TaskContext:
    def __init__(self, store: Store, job_id: str, spec: JobSpec, task: Task) -> None:
        self.store, self.job_id, self.spec, self.task = store, job_id, spec, task
        self.tasks = store.jobs.get_task_store(job_id)
        self.fraction = 0.0  # of this task that is done
        self.ended = False  # set from another thread

    def report_progress(self, fraction: float) -> None:
        if self.ended:
            raise JobEndedError
        self.fraction = fraction

    def read_outputs(self, names: Iterable[str]) -> list[bytes]:
        """Outputs of earlier steps."""
        outputs = self.tasks.read(list(names))
        if None in outputs:
            raise JobEndedError
        return [output or b"" for output in outputs]

    def check_collection(self) -> None:
        collection = self.store.find_collection(self.spec.request.collection)
        if collection is None or collection.uid != self.spec.uid:
            raise ConflictError(COLLECTION_DELETED)

    def get_examples(self) -> LabelledExamples:
        """The examples that the job started with. Classes are numbered in their order there."""
        index_by_class_id: dict[str, int] = {}
        labels = [
            index_by_class_id.setdefault(example.class_id, len(index_by_class_id))
            for example in self.spec.examples
        ]
        return LabelledExamples(np.array(labels), self._load_sources)

    def _load_sources(self, indices: Array) -> Iterator[Source]:
        return self.load_sources([self.spec.examples[index].id for index in indices])

    def load_sources(self, ids: Sequence[str]) -> Iterator[Source]:
        stored = self.store.read_packed_sources(self.spec.request.collection, ids)
        for example_id, live in zip(ids, stored, strict=True):
            if not (source := live or self.tasks.read_retained_source(example_id)):
                self.check_collection()
                raise ConflictError(
                    f"The example {example_id} was deleted as the job began. Submit the job again."
                )
            yield unpack_source(source)

    def read_stored_features(self, method: Method, ids: Sequence[str]) -> Iterator[bytes | None]:
        """Yield the features that the collection holds for each example, or None if `method` cannot use them.

        `method` must have the `scene_search` setting of the spec, which its signature does not show.
        """
        name = self.spec.request.collection
        for batch in batched(ids, _FEATURES_PER_READ, strict=False):
            collection, features = self.store.find_collection(name), None
            if (
                collection
                and (collection.uid, collection.signature) == (self.spec.uid, method.signature)
                and not needs_refit(collection.settings, self.spec.settings)
            ):
                features = self.store.read_features(name, collection.epoch, batch)
            yield from features or [None] * len(batch)
