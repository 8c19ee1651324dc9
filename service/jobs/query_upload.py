"""Adds labelled queries to an evaluation. All of a request's files are validated before any is stored."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO, NamedTuple

from pydantic import ValidationError

from service.errors import InvalidInputError, ServiceError
from service.jobs.query_images import bound_query_file
from service.problems import convert_to_problem, format_validation_errors
from service.settings import Settings
from service.store import query_store
from service.store.collection_reader import Store
from service.store.query_store import QueryRecord, QueryStore
from service.uploads.labelled_files import list_labelled_files
from service.uploads.labels import normalise_filename, normalise_label
from service.uploads.upload import FULL_IMAGE, Upload, compute_upload_digest
from ume_client.schemas.collections import Skipped
from ume_client.schemas.jobs import QUERY_MANIFEST_NAME, QueryManifest, QueryUpload

_BYTES_PER_WRITE = 4 << 20  # bounds the time for which one script blocks Redis
_ID_LENGTH = 16


class _QueryFile(NamedTuple):
    filename: str | None
    labels: Sequence[str]
    read: Callable[[], bytes]
    is_non_image: Callable[[ServiceError], bool] = lambda _: False


def add_queries(
    store: Store,
    settings: Settings,
    job_id: str,
    uploads: Sequence[Upload],
    *,
    labels: Sequence[str],
    skip_invalid: bool,
) -> QueryUpload:
    job, queries = store.jobs.get_evaluation(job_id), store.jobs.get_query_store(job_id)
    if job.stage != query_store.UPLOAD_STAGE:
        raise query_store.build_closed_error()
    files, skipped = _list_files(uploads, labels, settings, skip_invalid=skip_invalid)
    stored_ids, stored_bytes = queries.read_usage()
    pending: dict[str, tuple[QueryRecord, int]] = {}  # with the size of its file in `spool`
    with tempfile.TemporaryFile() as spool:
        for record, file in _prepare_valid_files(files, skipped, settings, skip_invalid=skip_invalid):
            if record.id not in pending:
                pending[record.id] = record, spool.write(file)
            if record.id not in stored_ids:
                stored_ids.add(record.id)
                stored_bytes += len(file)
            if len(stored_ids) > query_store.MAX_QUERIES or stored_bytes > query_store.MAX_QUERY_BYTES:
                raise query_store.build_full_error()
        if not pending and not skip_invalid:
            raise InvalidInputError("The upload holds no images. Send image files, or a zip of them.")
        _write_queries(queries, list(pending.values()), spool)
    return QueryUpload(added=len(pending), total=len(queries.read_usage()[0]), skipped=skipped)


def _list_files(
    uploads: Sequence[Upload], labels: Sequence[str], settings: Settings, *, skip_invalid: bool
) -> tuple[list[_QueryFile], list[Skipped]]:
    manifests = [upload for upload in uploads if upload.filename == QUERY_MANIFEST_NAME]
    if not manifests:
        files, skipped = list_labelled_files(uploads, labels, settings.limits, skip_invalid=skip_invalid)
        return [
            _QueryFile(each.filename, [each.label], each.read, each.is_non_image) for each in files
        ], skipped
    if labels or len(manifests) > 1:
        raise InvalidInputError(f"Send one {QUERY_MANIFEST_NAME} or `label`, not several sources of labels.")
    try:
        manifest = QueryManifest.model_validate_json(manifests[0].read(settings.limits))
    except ValidationError as error:
        raise InvalidInputError(
            f"{QUERY_MANIFEST_NAME}: {format_validation_errors(error.errors())}"
        ) from None
    entries = {query.file: query for query in manifest.queries}
    if len(entries) < len(manifest.queries):
        raise InvalidInputError(
            f"{QUERY_MANIFEST_NAME} lists a `file` twice. List it once, with all its labels."
        )
    listed = []
    for upload in (each for each in uploads if each is not manifests[0]):
        if (entry := entries.pop(upload.filename or "", None)) is None:
            raise InvalidInputError(
                f"The file {upload.filename!r} is not in {QUERY_MANIFEST_NAME}, or was sent twice."
            )
        listed.append(
            _QueryFile(entry.name or entry.file, entry.labels, partial(upload.read, settings.limits))
        )
    return listed, []


def _prepare_valid_files(
    files: Sequence[_QueryFile], skipped: list[Skipped], settings: Settings, *, skip_invalid: bool
) -> Iterator[tuple[QueryRecord, bytes]]:
    """Yield the usable files, and append the others to `skipped`."""
    for file in files:
        filename = normalise_filename(file.filename) or "image"
        try:
            yield _prepare_file(file, filename, settings)
        except ServiceError as error:
            if file.is_non_image(error):
                skipped.append(Skipped(filename=filename, reason="not an image", error=None))
            elif skip_invalid:
                skipped.append(Skipped(filename=filename, reason=str(error), error=convert_to_problem(error)))
            else:
                advice = "No query was added; skip_invalid=true adds the other images."
                raise type(error)(f"{filename}: {error} {advice}") from error


def _prepare_file(file: _QueryFile, filename: str, settings: Settings) -> tuple[QueryRecord, bytes]:
    labels = list(dict.fromkeys(normalise_label(label, settings.max_label_length) for label in file.labels))
    data = file.read()
    stored_file, size = bound_query_file(data, settings.limits)
    digest = compute_upload_digest(data, FULL_IMAGE)
    # Derived from the content, so that a retried request adds nothing.
    query_id = hashlib.sha256(ascii((digest, filename, labels)).encode()).hexdigest()[:_ID_LENGTH]
    return QueryRecord(query_id, filename, labels, digest, *size), stored_file


def _write_queries(queries: QueryStore, records: Sequence[tuple[QueryRecord, int]], spool: IO[bytes]) -> None:
    spool.seek(0)
    batch, batch_start = [], 0
    for position, (record, size) in enumerate(records, 1):
        batch.append((record, spool.read(size)))
        if spool.tell() - batch_start >= _BYTES_PER_WRITE or position == len(records):
            queries.add(batch)
            batch, batch_start = [], spool.tell()
