"""`ume enrol`."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence

from cli.connection import open_client
from cli.enrolment_plan import PlannedFile, build_plan, get_exit_code
from cli.errors import CommandError, ExitCode
from cli.input_files import send_in_parallel
from cli.output import format_count, print_json, print_stderr
from ume_client import Rejected, RemoteCollection, Upload
from ume_client.batches import split_into_batches
from ume_client.files import read_file, sanitise_filename
from ume_client.schemas.collections import Enrolment, Skipped
from ume_client.schemas.common import Metadata


def run_enrol(options: Namespace) -> ExitCode:
    if not options.paths and options.manifest is None:
        raise CommandError("Give a PATH or --manifest.", ExitCode.USAGE)
    plan = build_plan(options.paths, options.label, options.manifest)
    parts = [Enrolment(examples=[], skipped=plan.skipped, warnings=[])]
    if plan.files:  # a manifest without a usable row creates no collection
        with open_client(options) as client:
            collection = client.create_collection(options.collection)
            parts += send_in_parallel(
                lambda group: _send_batch(collection, group, options),
                _group_into_requests(plan.files),
                title="Enrolling",
                threads=options.parallel,
            )
    enrolment = _merge_enrolments(parts)
    if options.json:
        print_json(enrolment)
    else:
        _print_enrolment(enrolment, options.collection)
    return get_exit_code(enrolment.skipped)


def _group_into_requests(files: Sequence[PlannedFile]) -> list[list[PlannedFile]]:
    """A request has one region, and metadata for all of its files or for none. A zip goes alone."""
    images_by_key: dict[str, list[PlannedFile]] = defaultdict(list)
    for file in files:
        if not file.is_zip:
            entry = file.entry
            images_by_key[repr(entry and (entry.box, entry.polygon, entry.metadata is None))].append(file)
    return [
        batch
        for images in images_by_key.values()
        for batch in split_into_batches(images, lambda file: file.source.get_size())
    ] + [[file] for file in files if file.is_zip]


def _send_batch(collection: RemoteCollection, group: list[PlannedFile], options: Namespace) -> Enrolment:
    uploads = [Upload(str(file.source.name), read_file(file.source.path)) for file in group]
    metadata = [each for file in group if (each := _merge_metadata(file, options.metadata)) is not None]
    entry = group[0].entry
    try:
        return collection.enrol(
            *uploads,
            label=[sanitise_filename(file.label) for file in group if file.label is not None] or None,
            box=entry.box if entry else None,
            polygon=entry.polygon if entry else None,
            metadata=metadata or None,
            skip_invalid=True,
            filename_encoding=options.filename_encoding,
        )
    except Rejected as error:
        if len(group) > 1:  # retry singly, so that one invalid label or size fails only its own file
            return _merge_enrolments([_send_batch(collection, [file], options) for file in group])
        reason = str(error).replace("`filename_encoding`", "--filename-encoding")
        skipped = Skipped(filename=uploads[0].filename, reason=reason, error=error.problem)
        return Enrolment(examples=[], skipped=[skipped], warnings=[])


def _merge_metadata(file: PlannedFile, shared: Metadata | None) -> Metadata | None:
    own = file.entry.metadata if file.entry else None
    return shared if own is None else (shared or {}) | own


def _merge_enrolments(parts: list[Enrolment]) -> Enrolment:
    return Enrolment(
        examples=[example for part in parts for example in part.examples],
        skipped=[skipped for part in parts for skipped in part.skipped],
        warnings=[warning for part in parts for warning in part.warnings],
    )


def _print_enrolment(enrolment: Enrolment, collection: str) -> None:
    for skipped in enrolment.skipped:
        print_stderr(f"Skipped {skipped.filename}: {skipped.reason}")
    for message in dict.fromkeys(warning.message for warning in enrolment.warnings):
        print_stderr(f"Warning: {message}")
    new = [example for example in enrolment.examples if not example.duplicate]
    classes = format_count(len({example.class_id for example in new}), "class", "classes")
    print(
        f"Enrolled {format_count(len(new), 'new example')} of {classes} in {collection}; "
        f"{len(enrolment.examples) - len(new):,} already there, {len(enrolment.skipped):,} skipped."
    )
