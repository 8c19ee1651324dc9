"""Fit the default method's decision model, and write it into the package.

    python -m benchmarks.training DIRECTORY... --photos PHOTOS --views VIEWS [--reverse NAME...] [--leave-out]

Each DIRECTORY is a set of real photographs (benchmarks/common/manifest.py). The current model guides the
search that yields the samples, so run this twice after changing a measurement. With --leave-out nothing is
written: each set is scored by a model that was fitted without it and without any set that shares its queries.
"""

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.accuracy.photographs import COLUMNS
from benchmarks.common import cli
from benchmarks.common.manifest import load_image_set
from benchmarks.training.fitting import fit_model
from benchmarks.training.generated import generate_image_sets
from benchmarks.training.samples import reverse_roles
from benchmarks.training.tasks import (
    collect_retaken_samples,
    collect_set_samples,
    limit_threads,
    score_left_out_set,
)
from service.recognition.robust.verification.model import MODEL_PATH

RETAKE_SEEDS = range(1, 4)


def main() -> None:
    parser = cli.build_parser(__doc__)
    parser.add_argument("directories", nargs="+", type=Path, metavar="DIRECTORY")
    parser.add_argument("--views", type=Path, help="a directory of LABEL__VIEW.png files of solid objects")
    parser.add_argument("--reverse", nargs="*", default=[], help="sets to use again with queries as examples")
    parser.add_argument("--leave-out", action="store_true")
    options = parser.parse_args()
    # The labels of a `detect` set have no positions, so it cannot be fitted to.
    real_sets = [each for each in map(load_image_set, options.directories) if each.task == "classify"]
    with ProcessPoolExecutor(initializer=limit_threads) as pool:
        reversed_sets = [reverse_roles(each) for each in real_sets if each.name in options.reverse]
        futures = [pool.submit(collect_set_samples, each, True) for each in real_sets + reversed_sets]
        futures += [
            pool.submit(collect_retaken_samples, each, seed) for each in real_sets for seed in RETAKE_SEEDS
        ]
        futures += [
            pool.submit(collect_set_samples, each, False)
            for each in generate_image_sets(options.photos, options.views)
        ]
        samples = [sample for future in futures for sample in future.result()]
        if options.leave_out:
            cli.print_header("Set", *COLUMNS)
            for row in [pool.submit(score_left_out_set, each, real_sets, samples) for each in real_sets]:
                cli.print_row(row.result())
        else:
            fit_model(samples, [each.name for each in real_sets]).save(MODEL_PATH)


if __name__ == "__main__":
    main()
