"""Accuracy of the service and the baselines in each scenario.

    python -m benchmarks.accuracy --photos DIRECTORY --views DIRECTORY --who service sift paper
    python -m benchmarks.accuracy cards clutter --who in-process --classes 30 --seeds 1 2

top-1      the nearest class is correct
accepted   the label is correct
wrong      the label is another class
strangers  the false accept rate: an object that is not enrolled gets a label
outline    the 95th percentile of our outline's error, as a fraction of the object's size, when accepted
"""

import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.accuracy.scenarios import SCENARIOS, Scenario
from benchmarks.common import cli
from benchmarks.common.baselines import Prediction, Recogniser
from benchmarks.common.datasets import Dataset


@dataclass
class AccuracyMetrics:
    """One recogniser's predictions in a scenario, over any number of seeds."""

    known: list[tuple[str, Prediction]] = field(default_factory=list)
    unknown: list[Prediction] = field(default_factory=list)
    outline_errors: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)

    def run(self, recogniser: Recogniser, scenario: Scenario) -> None:
        recogniser.enrol(scenario.examples)
        for label, sample in scenario.queries:
            started = time.perf_counter()
            prediction = recogniser.classify(sample.file)
            self.seconds.append(time.perf_counter() - started)
            self.known.append((label, prediction))
            if prediction.label == label and sample.outline is not None and prediction.outline is not None:
                size = np.linalg.norm(sample.outline[:2] - sample.outline[2:], axis=1).max()
                self.outline_errors.append(
                    cli.compute_outline_error(prediction.outline, sample.outline) / size
                )
        self.unknown += [recogniser.classify(file) for file in scenario.unknown_queries]

    def compute_rates(self) -> dict[str, float]:
        outcomes = {
            "top-1": [prediction.nearest == label for label, prediction in self.known],
            "accepted": [prediction.label == label for label, prediction in self.known],
            "wrong": [prediction.label not in (label, None) for label, prediction in self.known],
            "strangers": [prediction.label is not None for prediction in self.unknown],
        }
        return {name: float(np.mean(happened)) for name, happened in outcomes.items()}

    def format_cells(self, *, outlined: bool) -> list[str]:
        outline = f"{np.percentile(self.outline_errors, 95):.1%}" if outlined and self.outline_errors else ""
        rates = [f"{rate:.1%}" for rate in self.compute_rates().values()]
        return [*rates, outline, f"{1000 * np.median(self.seconds):.1f}"]


def main() -> None:
    parser = cli.build_parser(__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: all of {', '.join(SCENARIOS)}")
    parser.add_argument(
        "--who", nargs="+", default=["service"], choices=[*cli.SERVICE_RECOGNISERS, *cli.BASELINES]
    )
    parser.add_argument(
        "--views", type=Path, help="a directory of LABEL__VIEW.png files, for the turntable case"
    )
    parser.add_argument("--classes", type=int, default=100)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    options = parser.parse_args()
    if unknown := set(options.cases) - set(SCENARIOS):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")

    with ExitStack() as stack:
        recognisers = {who: stack.enter_context(cli.open_recogniser(who)) for who in options.who}
        cli.print_header("Case", "Method", "top-1", "accepted", "wrong", "strangers", "outline", "median ms")
        for name in options.cases or [name for name in SCENARIOS if options.views or name != "turntable"]:
            metrics_by_recogniser = {who: AccuracyMetrics() for who in recognisers}
            for seed in options.seeds:
                scenario = SCENARIOS[name](Dataset(options.photos, options.views, options.classes, seed))
                for who, metrics in metrics_by_recogniser.items():
                    metrics.run(recognisers[who], scenario)
            for who, metrics in metrics_by_recogniser.items():
                cli.print_row([name, who, *metrics.format_cells(outlined=who in cli.SERVICE_RECOGNISERS)])


if __name__ == "__main__":
    main()
