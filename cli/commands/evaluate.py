"""`ume evaluate`."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from cli.connection import open_client
from cli.enrolment_plan import build_plan, get_exit_code
from cli.errors import CommandError, ExitCode
from cli.input_files import InputFile
from cli.job_output import check_report_option, follow_job
from cli.output import print_stderr, show_progress
from service.problems import format_validation_errors
from ume_client import Upload
from ume_client.files import read_file
from ume_client.schemas.collections import Skipped
from ume_client.schemas.jobs import QUERY_MANIFEST_NAME, QueryManifest

type LabelledQuery = tuple[InputFile, list[str]]


def run_evaluate(options: Namespace) -> ExitCode:
    check_report_option(options)
    manifest_path = options.directory / QUERY_MANIFEST_NAME
    queries, skipped = (
        (_read_manifest(manifest_path), [])
        if manifest_path.is_file()
        else _label_as_enrolment(options.directory)
    )
    with open_client(options) as client:
        try:
            with show_progress("Uploading") as update_progress:
                job = client.jobs.evaluate(
                    options.collection,
                    _read_queries(queries, update_progress),
                    min_score=options.min_score,
                    max_error_rate=options.max_error_rate,
                    on_skip=skipped.append,
                )
        finally:
            for each in skipped:
                print_stderr(f"Skipped {each.filename}: {each.reason}")
        if follow_job(client, job, options):
            print_stderr(f"To enrol a failed query: ume jobs enrol {job.id} QUERY")
            print_stderr(f"To delete the uploaded queries: ume jobs delete {job.id}")
    return get_exit_code(skipped)


def _label_as_enrolment(directory: Path) -> tuple[list[LabelledQuery], list[Skipped]]:
    """A file in several rows of a spreadsheet has each row's label. Regions and metadata are not used."""
    plan = build_plan([directory], None, None)
    labels_by_file: dict[InputFile, list[str]] = {}
    for file in plan.files:
        if file.label is None:
            raise CommandError(f"{file.source} is a zip. Extract it, and evaluate the directory.")
        labels_by_file.setdefault(file.source, []).append(file.label)
    return list(labels_by_file.items()), plan.skipped


def _read_manifest(path: Path) -> list[LabelledQuery]:
    try:
        manifest = QueryManifest.model_validate_json(read_file(path).removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise CommandError(f"{path}: {format_validation_errors(error.errors())}") from None
    if not manifest.queries:
        raise CommandError(f"{path} lists no queries.")
    queries = []
    for query in manifest.queries:
        name = PurePosixPath(query.file)
        if name.is_absolute() or ".." in name.parts or not (path.parent / name).is_file():
            raise CommandError(f"{path} lists {query.file!r}, which is not a file in its directory.")
        queries.append((InputFile(path.parent / name, name, None), query.labels))
    return queries


def _read_queries(
    queries: Sequence[LabelledQuery], update_progress: Callable[[float, str], None]
) -> Iterator[tuple[Upload, list[str]]]:
    for index, (file, labels) in enumerate(queries):
        update_progress(index / len(queries), f"{index:,} of {len(queries):,} files")
        yield Upload(str(file.name), read_file(file.path)), labels
