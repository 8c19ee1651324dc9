"""Results on standard output; progress and diagnostics on standard error."""

import csv
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from pydantic_core import to_jsonable_python

from service.studies.report.table import escape_formula

Cell = str | int | float | None

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def print_stderr(text: str) -> None:
    print(_replace_control_characters(text), file=sys.stderr)


def format_count(number: int, singular: str, plural: str | None = None) -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def print_json(value: object) -> None:
    print(json.dumps(to_jsonable_python(value), indent=2))


def print_csv(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(header)
    for row in rows:
        writer.writerow(escape_formula(cell) if isinstance(cell, str) else cell for cell in row)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """One line a row, never wrapped or cut, so that it can be searched and piped."""
    lines = [[name.upper() for name in header], *([_format_cell(cell) for cell in row] for row in rows)]
    widths = [max(map(_get_display_width, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = (
            text + " " * (width - _get_display_width(text)) for text, width in zip(line, widths, strict=True)
        )
        print("  ".join(padded).rstrip())


@contextmanager
def show_progress(title: str) -> Iterator[Callable[[float, str], None]]:
    """Yield a callback that takes the completed fraction and a description. Shown only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda fraction, description: None
        return
    from tqdm import tqdm  # on use, for the start-up time

    template = f"{title} {{percentage:3.0f}}% |{{bar:30}}| {{elapsed}} {{desc}}"
    with tqdm(total=1, bar_format=template, leave=False) as progress_bar:

        def update_progress(fraction: float, description: str) -> None:
            progress_bar.n = fraction
            progress_bar.set_description_str(_replace_control_characters(description))

        yield update_progress


def _get_display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth  # on use, for the start-up time

    return wcswidth(text)


def _format_cell(cell: Cell) -> str:
    if cell is None:
        return "-"
    return f"{cell:.3f}" if isinstance(cell, float) else _replace_control_characters(str(cell))


def _replace_control_characters(text: str) -> str:
    """Prevent file names and labels from injecting terminal escape sequences."""
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text)
