"""The effect of applying a comparison's recommendation, on views that the collection has never seen.

    python -m benchmarks.accuracy.recommendation --views DIRECTORY

DIRECTORY holds files named LABEL__VIEW.png. Each subset enrols a few evenly spaced views of a few classes,
runs the default comparison and applies its winner. The exit status is 1 if the correct label rate of any
subset falls by more than 2 points.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.common import cli
from benchmarks.common.adapters import HttpRecogniser, run_temporary_service
from benchmarks.common.baselines import Examples
from service.studies.splits import get_natural_sort_key
from ume_client import Client
from ume_client.schemas.jobs import ComparisonResult

MAX_LOSS = 0.02
QUERY_COUNT = 108
# (classes, views of each, initial method). `plain` and `embedded` exercise a change of method.
SUBSETS = (
    *((class_count, view_count, "robust") for class_count in (3, 6, 10) for view_count in (3, 4, 6, 8)),
    *((6, view_count, "robust") for view_count in (4, 4, 12, 12)),
    *((10, view_count, method) for view_count in (4, 8) for method in ("plain", "embedded")),
    *((6, 12, method) for method in ("plain", "embedded")),
)
_EMBEDDED_SETTINGS = {"method": "embedded", "descriptor": "hog", "embedding": "fda"}


def read_views(directory: Path) -> dict[str, list[bytes]]:
    views = defaultdict(list)
    for path in sorted(directory.glob("*__*.png"), key=lambda path: get_natural_sort_key(path.name)):
        views[path.name.partition("__")[0]].append(path.read_bytes())
    return views


def sample_subset(
    views: dict[str, list[bytes]], class_count: int, view_count: int, rng: np.random.Generator
) -> tuple[Examples, Examples]:
    """Return the examples to enrol, and up to `QUERY_COUNT` other views of the same classes."""
    examples, unseen = [], []
    for label in rng.permutation(list(views))[:class_count].tolist():
        count = len(views[label])
        enrolled = (np.arange(view_count) * count // view_count + rng.integers(count)) % count
        examples += [(label, views[label][index]) for index in np.unique(enrolled)]
        unseen += [(label, views[label][index]) for index in np.setdiff1d(np.arange(count), enrolled)]
    return examples, [unseen[index] for index in rng.permutation(len(unseen))[:QUERY_COUNT]]


def measure_label_rates(service: HttpRecogniser, queries: Examples) -> tuple[float, float]:
    """Return the fractions of `queries` that get the correct label and a wrong label."""
    pairs = [(label, service.classify(file).label) for label, file in queries]
    correct_count = sum(actual == expected for expected, actual in pairs)
    wrong_count = sum(actual not in (expected, None) for expected, actual in pairs)
    return correct_count / len(pairs), wrong_count / len(pairs)


def _format_change(rates: Sequence[float]) -> str:
    return " → ".join(f"{rate:.1%}" for rate in rates)


def main() -> None:
    parser = cli.build_parser(__doc__)
    parser.add_argument("--views", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    views, rng, gains = read_views(options.views), np.random.default_rng(options.seed), []
    cli.print_header("Classes", "Views", "Method", "Recommendation", "Correct labels", "Wrong labels")
    with run_temporary_service() as http, Client(str(http.base_url)) as client:
        jobs = client.jobs
        for class_count, view_count, method in SUBSETS:
            examples, queries = sample_subset(views, class_count, view_count, rng)
            service = HttpRecogniser(http, method="robust" if method == "robust" else "plain")
            service.enrol(examples)
            if method == "embedded":
                jobs.wait(jobs.start("refit", service.name, settings=_EMBEDDED_SETTINGS).id)
            before = measure_label_rates(service, queries)
            result = jobs.wait(jobs.start("comparison", service.name).id).result
            assert isinstance(result, ComparisonResult)
            jobs.wait(jobs.submit(result.recommendation.refit).id)
            after = measure_label_rates(service, queries)
            gains.append(after[0] - before[0])
            changes = map(_format_change, zip(before, after, strict=True))
            cli.print_row([class_count, view_count, method, result.recommendation.name, *changes])
    print(f"\nChange in correct labels: {100 * min(gains):+.1f} to {100 * max(gains):+.1f} points")
    raise SystemExit(min(gains) < -MAX_LOSS)


if __name__ == "__main__":
    main()
