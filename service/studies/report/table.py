"""A study's result as CSV."""

import csv
import io
import re
from collections.abc import Mapping, Sequence

from ume_client.schemas.jobs import Cell, ComparisonResult, QueryResult, RobustnessResult

_FORMULA_START = re.compile(r"[\t\r]|\s*[=+@-]")


def render_csv(result: ComparisonResult | RobustnessResult) -> str:
    """A row for each cell of a comparison, or for each σ, classifier and M."""
    if isinstance(result, ComparisonResult):
        rows = [_flatten_cell(cell) for cell in result.cells]
    else:
        rows = [point.model_dump() for point in result.points]
    return _format_rows(rows)


def render_queries_csv(results: Sequence[QueryResult]) -> str:
    """A row for each query of an evaluation."""
    return _format_rows(
        [
            {
                "query": result.id,
                "filename": escape_formula(result.filename),
                "labels": escape_formula(" | ".join(result.labels)),
                "outcome": result.outcome,
                "best_match": escape_formula(result.match.label) if result.match else None,
                "score": result.match.score if result.match else None,
                "reason": result.reason,
                "hints": " ".join(result.hints),
            }
            for result in results
        ]
    )


def escape_formula(text: str) -> str:
    """Prefix an apostrophe where a spreadsheet would evaluate a user's text."""
    return f"'{text}" if _FORMULA_START.match(text) else text


def _format_rows(rows: Sequence[Mapping[str, object]]) -> str:
    file = io.StringIO()
    writer = csv.DictWriter(file, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return file.getvalue()


def _flatten_cell(cell: Cell) -> dict[str, object]:
    row = cell.model_dump(exclude={"curve", "training", "held_out"})
    for side, measures in (("training", cell.training), ("held_out", cell.held_out)):
        row |= {f"{side}_{name}": value for name, value in measures if isinstance(value, float)}
    return row
