"""Enrolment of labelled images. All are validated before any is stored, and duplicates are skipped."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial

from service.collections.batch_writer import (
    ExampleMetadata,
    PreparedExample,
    split_into_batches,
    spool_examples,
    write_batch,
)
from service.collections.features import build_packed_source, extract_features
from service.collections.management import upgrade_format
from service.collections.metadata import check_metadata
from service.collections.parallel import map_in_parallel
from service.errors import ConflictError, InvalidInputError, ServiceError
from service.problems import convert_to_problem
from service.recognition.interface import Entry
from service.serving.gallery_cache import GalleryCache
from service.serving.gallery_replica import GalleryReplica
from service.serving.outlines import get_outline
from service.settings import Settings
from service.store.collection_reader import Store
from service.store.keys import CollectionKeys
from service.store.records import generate_id, get_current_time
from service.store.transactions import retry_on_conflict
from service.uploads.labelled_files import LabelledFile, list_labelled_files
from service.uploads.labels import normalise_filename, normalise_label
from service.uploads.upload import FULL_IMAGE, RegionOfInterest, Upload, compute_upload_digest, decode_upload
from service.uploads.zip_reader import is_zip
from ume_client.schemas.collections import EnrolledExample, Enrolment, Lookalike, Skipped
from ume_client.schemas.common import Metadata


class Enroller:
    """One request's enrolment. `uid` is that of the collection when the request began, if it is known."""

    def __init__(
        self, store: Store, galleries: GalleryCache, settings: Settings, name: str, uid: str | None = None
    ) -> None:
        self._store, self._galleries, self._settings, self._name = store, galleries, settings, name
        self._initial_gallery = galleries.get_replica(name)
        self._uid = uid or self._initial_gallery.record.uid
        self._check_uid(self._initial_gallery)
        self._result = Enrolment(examples=[], skipped=[], warnings=[])
        self._checked_classes: set[str] = set()
        self._read_lock = threading.Lock()  # the files of a request share one spooled body

    def enrol(
        self,
        uploads: Sequence[Upload],
        *,
        labels: Sequence[str] = (),
        metadata: Sequence[Metadata | None] = (),
        region: RegionOfInterest = FULL_IMAGE,
        skip_invalid: bool = False,
        lookalikes: bool = True,
    ) -> Enrolment:
        labels = [normalise_label(label, self._settings.max_label_length) for label in labels]
        files, self._result.skipped = list_labelled_files(
            uploads, labels, self._settings.limits, skip_invalid=skip_invalid
        )
        files = _assign_metadata(files, uploads, metadata)
        with spool_examples(
            self._prepare_valid_examples(files, region, skip_invalid=skip_invalid)
        ) as examples:
            if any(file.metadata for file in files):
                upgrade_format(self._store, self._name)
            for batch in split_into_batches(examples):
                epoch, enrolled = retry_on_conflict(partial(self._write_batch, batch))
                self._result.examples += enrolled
                gallery = self._galleries.get_replica(self._name)  # syncs now, rather than in the next query
                if gallery.record.epoch != epoch:
                    continue
                for example in enrolled:
                    gallery.prepare(example.id)
                if lookalikes:
                    self._result.warnings += self._review_examples(gallery, batch, enrolled)
        if not self._result.examples and not skip_invalid:
            raise InvalidInputError("The upload holds no images. Send image files, or a zip of them.")
        return self._result

    def _prepare_valid_examples(
        self, files: Sequence[LabelledFile], region: RegionOfInterest, *, skip_invalid: bool
    ) -> Iterator[PreparedExample]:
        with closing(map_in_parallel(partial(self._prepare, region=region), files)) as results:
            yield from self._filter_valid_examples(files, results, skip_invalid=skip_invalid)

    def _filter_valid_examples(
        self,
        files: Sequence[LabelledFile],
        results: Iterator[Callable[[], PreparedExample]],
        *,
        skip_invalid: bool,
    ) -> Iterator[PreparedExample]:
        for position, (candidate, get_result) in enumerate(zip(files, results, strict=True), 1):
            try:
                example = get_result()
                # Ids are generated here, so that they sort in upload order.
                yield example._replace(
                    metadata=example.metadata._replace(id=generate_id(), class_id=generate_id())
                )
            except ServiceError as error:
                filename = candidate.filename or f"image {position}"
                if candidate.is_non_image(error):
                    self._result.skipped.append(Skipped(filename=filename, reason="not an image", error=None))
                elif skip_invalid:
                    skipped = Skipped(filename=filename, reason=str(error), error=convert_to_problem(error))
                    self._result.skipped.append(skipped)
                elif len(files) > 1:
                    advice = "Nothing was enrolled; skip_invalid=true enrols the other images."
                    raise type(error)(f"{filename}: {error} {advice}") from error
                else:
                    raise

    def _prepare(self, candidate: LabelledFile, region: RegionOfInterest) -> PreparedExample:
        if candidate.metadata:
            check_metadata(candidate.metadata)
        with self._read_lock:
            data, region = candidate.read(), candidate.region or region
        image = decode_upload(data, region, self._settings.limits)
        label = normalise_label(candidate.label, self._settings.max_label_length)
        filename = normalise_filename(candidate.filename)
        metadata = ExampleMetadata(
            "",
            "",
            label,
            compute_upload_digest(data, region),
            filename,
            *image.size,
            get_current_time(),
            candidate.metadata,
        )
        source = build_packed_source(image)
        return PreparedExample(metadata, source, extract_features(self._initial_gallery.method, source))

    def _write_batch(self, batch: list[PreparedExample]) -> tuple[str, list[EnrolledExample]]:
        """Store `batch`. Return the collection's epoch and the stored examples."""
        gallery = self._galleries.get_replica(self._name)
        self._check_uid(gallery)
        if gallery.record.get_index_epoch() != self._initial_gallery.record.get_index_epoch():  # a new method
            batch[:] = [
                each._replace(description=extract_features(gallery.method, each.source)) for each in batch
            ]
        epoch = gallery.record.epoch
        enrolled = write_batch(self._store, CollectionKeys(self._name), epoch, batch)
        # A duplicate's stored outline may have been redrawn.
        duplicate_ids = [example.id for example in enrolled if example.duplicate]
        stored = self._store.read_features(self._name, epoch, duplicate_ids) if duplicate_ids else None
        stored_by_id = dict(zip(duplicate_ids, stored, strict=True)) if stored else {}
        for prepared, example in zip(batch, enrolled, strict=True):
            features = stored_by_id.get(example.id, prepared.description.features)
            example.outline = get_outline(gallery.method, features)
        return epoch, enrolled

    def _check_uid(self, gallery: GalleryReplica) -> None:
        if gallery.record.uid != self._uid:
            raise ConflictError(
                f"The collection {self._name!r} was deleted and recreated during the upload. "
                "Nothing was enrolled in the new one."
            )

    def _review_examples(
        self, gallery: GalleryReplica, batch: Sequence[PreparedExample], enrolled: Sequence[EnrolledExample]
    ) -> Iterator[Lookalike]:
        """Yield warnings about each class's first example in the request."""
        for prepared, example in zip(batch, enrolled, strict=True):
            if example.class_id in self._checked_classes:
                continue
            self._checked_classes.add(example.class_id)
            others, defect = gallery.review_example(
                Entry(example.id, example.class_id, prepared.description.features)
            )
            if others:
                message = (
                    f"{example.label!r} cannot be told from {', '.join(map(repr, others))}, so queries may "
                    "be ambiguous. Merge the classes, delete one, or enrol images that show the difference."
                )
                yield Lookalike(example=example.id, label=example.label, lookalikes=others, message=message)
            if defect:
                message = f"The example of {example.label!r} is unlikely to be recognised: {defect}"
                yield Lookalike(example=example.id, label=example.label, lookalikes=[], message=message)


def _assign_metadata(
    files: list[LabelledFile], uploads: Sequence[Upload], metadata: Sequence[Metadata | None]
) -> list[LabelledFile]:
    """Give `files` the request's `metadata`, which has 0, 1 or `len(uploads)` items. Their own keys win."""
    if not metadata:
        return files
    if len(metadata) == 1:
        defaults = list(metadata) * len(files)
    elif len(metadata) != len(uploads) or any(is_zip(upload.read_head()) for upload in uploads):
        raise InvalidInputError(
            f"There are {len(metadata)} `metadata` fields for {len(uploads)} files. "
            "Give one or, if no file is a zip, one each."
        )
    else:
        # By name, because `files` omits the skipped uploads.
        by_filename: dict[str | None, deque[Metadata | None]] = defaultdict(deque)
        for upload, item in zip(uploads, metadata, strict=True):
            by_filename[upload.filename].append(item)
        defaults = [by_filename[file.filename].popleft() for file in files]
    return [
        file if default is None else file._replace(metadata=default | (file.metadata or {}))
        for file, default in zip(files, defaults, strict=True)
    ]
