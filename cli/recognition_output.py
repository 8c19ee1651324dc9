"""Classifications and detections as a table, CSV or JSON."""

import json
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cli.input_files import InputFile
from cli.output import Cell, print_csv, print_json, print_table
from ume_client.schemas.common import Problem
from ume_client.schemas.recognition import Classification, Detection, Match

COLUMNS = ("file", "label", "score", "x", "y", "reason", "nearest")


class FileResult(NamedTuple):
    source: InputFile
    result: Classification | Detection | None
    error: Problem | None

    @property
    def objects(self) -> list[Match]:
        if isinstance(self.result, Detection):
            return self.result.objects
        return self.result.matches[:1] if self.result and self.result.label is not None else []


def print_results(file_results: Sequence[FileResult], options: Namespace) -> None:
    if options.json:
        print_json(
            [
                {"file": str(source), "result": result, "error": error}
                for source, result, error in file_results
            ]
        )
    else:
        rows = (
            row
            for file_result in file_results
            for row in build_rows(
                file_result, metadata_keys=options.show, hints=options.hints, candidates=options.candidates
            )
        )
        header = [*COLUMNS, *(["hints"] if options.hints else []), *options.show]
        (print_csv if options.csv else print_table)(header, rows)


def build_rows(
    file_result: FileResult,
    *,
    metadata_keys: Sequence[str] = (),
    hints: bool = False,
    candidates: bool = False,
) -> Iterator[Sequence[Cell]]:
    """One for each object found, with its centre; else one that says why there is none."""
    file, result = str(file_result.source), file_result.result
    hint_cells = [" ".join(result.hints) or None if isinstance(result, Classification) else None] * hints
    for match in file_result.objects:
        metadata_cells = [_format_metadata_value(match.metadata.get(key)) for key in metadata_keys]
        yield (
            file,
            match.label,
            match.score,
            *_compute_centre(match),
            None,
            None,
            *hint_cells,
            *metadata_cells,
        )
    extra_cells = [*hint_cells, *[None] * len(metadata_keys)]
    rejected = result.candidates if candidates and isinstance(result, Detection) else []
    for candidate in rejected:
        yield (
            file,
            None,
            candidate.score,
            *_compute_centre(candidate),
            candidate.reason,
            candidate.label,
            *extra_cells,
        )
    if file_result.error:
        yield file, None, None, None, None, f"error: {file_result.error.detail}", None, *extra_cells
    elif isinstance(result, Classification) and not file_result.objects:
        nearest = next((match.label for match in result.matches), None)
        yield file, None, None, None, None, result.reason, nearest, *extra_cells
    elif not file_result.objects and not rejected:
        yield file, None, None, None, None, "nothing found", None, *extra_cells


def _format_metadata_value(value: object) -> str | None:
    return value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)


def _compute_centre(match: Match) -> Sequence[int | None]:
    if not match.outline:
        return None, None
    return [round(sum(axis) / len(axis)) for axis in zip(*match.outline, strict=True)]
