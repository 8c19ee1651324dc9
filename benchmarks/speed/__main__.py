"""Time every path of the service against a baseline or a floor, on servers that this command starts.

    python -m benchmarks.speed --photos DIRECTORY --views DIRECTORY
    python -m benchmarks.speed classify unknown --quick

Times are medians of wall time, so run it on a quiet machine. `scale` and `search` enrol 100,000 and
10,000 classes and take most of the time. --quick shrinks every workload, and so checks no target.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.common import cli
from benchmarks.speed import features, ingestion, labels, processes, requests, scale
from benchmarks.speed.bench import Bench
from benchmarks.speed.measure import Row

ROWS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "moments": requests.measure_moments,
    "classify": requests.measure_known_queries,
    "unknown": requests.measure_unknown_queries,
    "clutter": requests.measure_cluttered_queries,
    "photo": requests.measure_large_photo,
    "enrol": requests.measure_zip_enrolment,
    "ingest": ingestion.measure_ingestion,
    "contention": ingestion.measure_enrolment_contention,
    "start": processes.measure_startup,
    "replicas": processes.measure_replicas,
    "workers": processes.measure_workers,
    "scale": scale.measure_many_classes,
    "search": scale.measure_large_scene_search,
    "labels": labels.measure_label_search,
}
NAMES = [*ROWS, "features"]


def main() -> None:
    parser = cli.build_parser(__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: all of {', '.join(NAMES)}")
    parser.add_argument(
        "--views", type=Path, help="a directory of LABEL__VIEW.png files (default: synthetic views)"
    )
    parser.add_argument("--quick", action="store_true", help="small workloads, to see that everything runs")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(NAMES):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    chosen = options.rows or NAMES

    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        bench = Bench(options.photos, options.views, options.quick, Path(directory), stack)
        if measures := [ROWS[name] for name in chosen if name in ROWS]:
            cli.print_header("Work", "Measured", "Beside", "Figure", "Target", "Verdict")
            for measure in measures:
                for row in measure(bench):
                    cli.print_row(row.format_cells(check_target=not options.quick))
            print()
        if "features" in chosen:
            features.print_table(bench)


if __name__ == "__main__":
    main()
