"""`ume classify` and `ume detect`."""

import base64
from argparse import Namespace
from collections.abc import Mapping, Sequence
from itertools import batched, count
from pathlib import Path
from typing import Literal

from cli.connection import open_client
from cli.errors import ExitCode
from cli.input_files import UNREADABLE, InputFile, find_input_files, send_in_parallel
from cli.output import print_stderr
from cli.recognition_output import FileResult, print_results
from ume_client import Rejected, RemoteCollection
from ume_client.batches import split_into_batches
from ume_client.options import RecognitionOptions
from ume_client.schemas.recognition import BatchDetectionItem, BatchItem

Route = Literal["classify", "detect"]
DETECT_BATCH_SIZE = 4


def run_classify(options: Namespace) -> ExitCode:
    return _recognise_files(options, "classify")


def run_detect(options: Namespace) -> ExitCode:
    return _recognise_files(options, "detect")


def _recognise_files(options: Namespace, route: Route) -> ExitCode:
    sources = find_input_files(options.paths)
    for source in sources:
        if source.skip_reason:
            print_stderr(f"Skipped {source}: {source.skip_reason}")
    unreadable = any(source.skip_reason == UNREADABLE for source in sources)
    sources = [source for source in sources if not source.skip_reason]
    batches = list(split_into_batches(sources, InputFile.get_size))
    if route == "detect":  # slower for each image: smaller batches keep the parallel requests busy
        batches = [
            list(part) for batch in batches for part in batched(batch, DETECT_BATCH_SIZE, strict=False)
        ]
    with open_client(options) as client:
        collection = client.collection(options.collection)
        crop_stems = _build_output_stems(sources, options.crop) if options.crop else {}
        parts = send_in_parallel(
            lambda group: _save_crops(_send_batch(collection, route, group, options), crop_stems),
            batches,
            title="Recognising",
            threads=options.parallel,
        )
        file_results = [file_result for part in parts for file_result in part]
        print_results(file_results, options)
        if options.annotate:
            _write_annotations(
                collection,
                route,
                [file_result.source for file_result in file_results if file_result.result],
                options,
            )
    if unreadable or any(file_result.error for file_result in file_results):
        return ExitCode.FAILED
    return (
        ExitCode.UNKNOWN
        if options.strict and not all(file_result.objects for file_result in file_results)
        else ExitCode.OK
    )


def _build_request_options(options: Namespace) -> RecognitionOptions:
    return {
        "filter": options.filter,
        "min_score": options.min_score,
        "min_visible_fraction": options.min_visible_fraction,
    }


def _send_batch(
    collection: RemoteCollection, route: Route, group: list[InputFile], options: Namespace
) -> list[FileResult]:
    request_options = _build_request_options(options)
    request_options["crop"] = options.crop is not None
    send_images = collection.detect_many if route == "detect" else collection.classify_many
    try:
        items: Sequence[BatchItem | BatchDetectionItem] = send_images(
            [source.path for source in group], **request_options
        )
        return [
            FileResult(source, item.result, item.error) for source, item in zip(group, items, strict=True)
        ]
    except Rejected as error:
        return [FileResult(source, None, error.problem) for source in group]


def _save_crops(file_results: list[FileResult], stems: Mapping[InputFile, Path]) -> list[FileResult]:
    """Move each crop to a file as it arrives, so that a large directory's crops are never all in memory."""
    for file_result in file_results:
        for number, match in enumerate(file_result.objects, 1):
            if match.crop is not None:
                path = Path(f"{stems[file_result.source]}.crop-{number}.jpg")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(base64.b64decode(match.crop.partition(",")[2]))
                match.crop = None
    return file_results


def _write_annotations(
    collection: RemoteCollection, route: Route, sources: Sequence[InputFile], options: Namespace
) -> None:
    stems = _build_output_stems(sources, options.annotate)
    targets = {source: Path(f"{stem}.annotated.jpg") for source, stem in stems.items()}

    def save_annotations(group: list[InputFile]) -> None:
        for source in group:
            targets[source].parent.mkdir(parents=True, exist_ok=True)
            targets[source].write_bytes(
                collection.annotate(source.path, route, **_build_request_options(options))
            )

    send_in_parallel(
        save_annotations, [[source] for source in targets], title="Drawing", threads=options.parallel
    )


def _build_output_stems(sources: Sequence[InputFile], directory: Path) -> dict[InputFile, Path]:
    """Map each source to a suffixless output path in the same subdirectory. Collisions are numbered."""
    used_names: set[str] = set()
    targets = {}
    for source in dict.fromkeys(sources):
        stem = source.name.with_suffix("")
        names = (f"{stem}{f'-{number}' if number > 1 else ''}" for number in count(1))
        name = next(name for name in names if name.casefold() not in used_names)
        used_names.add(name.casefold())
        targets[source] = directory / name
    return targets
