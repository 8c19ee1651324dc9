"""The tasks of a `comparison` job."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
from pydantic import TypeAdapter

from service.jobs import planning
from service.jobs.comparison_queries import append_queries
from service.jobs.context import JobOutput, TaskContext, TaskOutputs
from service.numeric.types import Array, Floats
from service.recognition.embedded.descriptors import LENGTHS, compute_descriptors, split_descriptor_names
from service.recognition.embedded.method import is_blank, pack_features
from service.recognition.factory import build_method
from service.recognition.interface import Method
from service.studies import recommendation
from service.studies.cluster_metrics import CHARTED_CLASSES
from service.studies.grid_search import Score, average_scores, score_cells, select_shortlist
from service.studies.labelled_examples import fit_model_to_examples
from service.studies.report import figures
from service.studies.report.scatter import plot_scatter_row
from service.studies.splits import Splits
from service.studies.trials import Trial, run_trial
from ume_client.schemas.jobs import (
    Cell,
    ComparisonRequest,
    ComparisonResult,
    Recommendation,
    RefitRequest,
    StudiedClass,
)

_SCORES = TypeAdapter(list[Score])


def run_task(context: TaskContext) -> TaskOutputs | JobOutput:
    return _STEP_HANDLERS[context.task.step.name](_Steps(context))


class _Steps:
    """A public method for each step of the plan."""

    def __init__(self, context: TaskContext) -> None:
        assert isinstance(context.spec.request, ComparisonRequest)
        self._context, self._request, self._number = context, context.spec.request, context.task.number
        self._grid = planning.build_grid(self._request)
        self._examples = context.get_examples()
        if self._request.evaluation:
            self._examples = append_queries(self._examples, context, self._request.evaluation)
        self._counts = {step.name: step.tasks for step in context.spec.steps}

    def run_describe(self) -> TaskOutputs:
        start, parts = self._number * planning.EXAMPLES_PER_TASK, split_descriptor_names(self._grid)
        indices = np.arange(len(self._examples.labels))[start : start + planning.EXAMPLES_PER_TASK]
        rows, blank_flags = [], []
        for source in self._examples.load(indices):
            rows.append(compute_descriptors(source.image, parts))
            blank_flags.append(is_blank(source.image))
        columns = zip(parts, zip(*rows, strict=True), strict=True)
        outputs = {f"{part}:{self._number}": np.array(column, "<f2").tobytes() for part, column in columns}
        return outputs | {f"blank:{self._number}": bytes(blank_flags)}

    def run_baseline(self) -> TaskOutputs:
        return self._run_trial(self._build_baseline_requests()[self._number])

    def run_embed(self) -> TaskOutputs:
        position, split = divmod(self._number, self._request.split.repeats)
        descriptor, labels = list(self._grid)[position], self._examples.labels
        splits = self._build_splits()
        training, validation, embeddings = (
            splits.training[split],
            splits.validation[split],
            self._grid[descriptor],
        )
        scores, planes = [], {}
        for score, plane in score_cells(
            self._read_vectors(descriptor), labels, training, validation, embeddings, self._request
        ):
            scores.append(score)
            planes[score.embedding] = plane
            self._context.report_progress(len(scores) / (len(embeddings) + 1))
        if split:
            for score in scores:
                score.training.distances = score.held_out.distances = []
            return {self._context.task.name: _SCORES.dump_json(scores)}
        scatter = plot_scatter_row(descriptor, planes.items(), labels, training, validation)
        return {self._context.task.name: _SCORES.dump_json(scores), f"scatter:{descriptor}": scatter}

    def run_draw(self) -> TaskOutputs:
        return {"curves": figures.plot_dimension_curves(self._read_cells())}

    def run_challenger(self) -> TaskOutputs:
        return self._run_trial(self._build_challenger_requests(self._read_cells())[self._number])

    def run_conclude(self) -> JobOutput:
        cells, spec = self._read_cells(), self._context.spec
        baselines = self._read_candidates("baseline", self._build_baseline_requests())
        challengers = self._read_candidates("challenger", self._build_challenger_requests(cells))
        default, current = baselines[0], baselines[-1]
        if current is not default:  # a cell may have the same name
            current = baselines[-1] = current._replace(name=f"{current.name} (current)")
        winner = recommendation.select_winner(current, default, challengers)
        candidates, winner_metrics = baselines + challengers, recommendation.build_finalist(winner)
        classes = Counter((example.class_id, example.label) for example in spec.examples)
        result = ComparisonResult(
            summary=[
                *recommendation.format_summary(winner, current, candidates),
                *self._format_split_notes(),
            ],
            recommendation=Recommendation(
                name=winner.name, accuracy=winner_metrics.accuracy, refit=winner.refit
            ),
            finalists=[recommendation.build_finalist(candidate) for candidate in candidates],
            cells=cells,
            classes=[
                StudiedClass(id=key, label=label, count=count) for (key, label), count in classes.items()
            ],
            splits=self._request.split.repeats,
        )
        return JobOutput(result, self._build_report_parts())

    def _build_splits(self) -> Splits:
        return planning.build_splits(self._request, self._context.spec.examples, self._context.spec.queries)

    def _format_split_notes(self) -> Iterator[str]:
        spec, labels = self._context.spec, self._examples.labels
        if spec.enrolled_query_count:
            yield f"Queries that are also examples were left out: {spec.enrolled_query_count:,}."
        if not spec.queries and (count := len(np.setdiff1d(labels, labels[self._build_splits().test]))):
            yield f"Classes too small to split were enrolled but not tested: {count:,}."

    def _build_report_parts(self) -> TaskOutputs:
        """Return the figures, and the id of each class's thumbnail example, which is read with the report."""
        names = ["curves", *(f"scatter:{descriptor}" for descriptor in self._grid)]
        example_labels = self._examples.labels[: len(self._context.spec.examples)]
        first_indices = np.unique(example_labels, return_index=True)[1][:CHARTED_CLASSES]
        thumbnails = json.dumps([self._context.spec.examples[index].id for index in first_indices])
        return {
            "faces": thumbnails.encode(),
            **dict(zip(names, self._context.read_outputs(names), strict=True)),
        }

    def _read_vectors(self, descriptor: str) -> Floats:
        def read_part(name: str) -> Floats:
            chunks = self._context.read_outputs(
                f"{name}:{number}" for number in range(self._counts["describe"])
            )
            return np.frombuffer(b"".join(chunks), "<f2").reshape(-1, LENGTHS[name])

        return np.hstack([read_part(name) for name in split_descriptor_names([descriptor])])

    def _read_cells(self) -> list[Cell]:
        outputs = self._context.read_outputs(f"embed:{number}" for number in range(self._counts["embed"]))
        scores, repeats = map(_SCORES.validate_json, outputs), self._request.split.repeats
        return [
            average_scores(descriptor, over_splits)
            for descriptor in self._grid
            for over_splits in zip(*(next(scores) for _ in range(repeats)), strict=True)
        ]

    def _build_baseline_requests(self) -> list[RefitRequest]:
        """Return the default method's request, then that of the collection's method if it is another."""
        spec = self._context.spec
        default, current = spec.build_refit_request(method="robust"), spec.build_current_method_request()
        return [default] if spec.settings.method == "robust" else [default, current]

    def _build_challenger_requests(self, cells: list[Cell]) -> list[RefitRequest]:
        return [
            self._context.spec.build_refit_request(
                method="embedded",
                descriptor=cell.descriptor,
                embedding=cell.embedding,
                dimensions=None if cell.embedding == "none" else cell.dimensions,
            ).model_copy(update={"neighbours": self._request.neighbours})
            for cell in select_shortlist(cells, planning.MAX_FINALISTS)
        ]

    def _run_trial(self, refit: RefitRequest) -> TaskOutputs:
        refit = planning.fill_missing_settings(refit, self._context.spec.settings)
        descriptor = refit.settings.descriptor
        is_described = self._context.task.step.name == "challenger"  # a baseline does not wait for `describe`
        vectors = self._read_vectors(descriptor) if descriptor and is_described else None

        def fit_method(training: Array) -> Method:
            if refit.settings.method != "embedded":
                return build_method(refit.settings)
            return build_method(
                refit.settings, fit_model_to_examples(self._examples, training, refit, vectors).to_bytes()
            )

        find_features = (
            self._read_stored_features if vectors is None else partial(self._pack_vectors, vectors)
        )
        splits, seed = self._build_splits(), self._request.seed
        trial = run_trial(
            fit_method, find_features, self._examples, splits, seed, self._context.report_progress
        )
        return {self._context.task.name: trial.model_dump_json().encode()}

    def _read_stored_features(self, method: Method, indices: Array) -> Iterable[bytes | None]:
        examples = self._context.spec.examples
        if (indices >= len(examples)).any():  # an evaluation's queries
            return [None] * len(indices)
        return self._context.read_stored_features(method, [examples[index].id for index in indices])

    def _pack_vectors(self, vectors: Floats, method: Method, indices: Array) -> list[bytes | None]:
        """Return the embedded method's features, with None for a blank image, which it rejects."""
        chunks = self._context.tasks.read([f"blank:{number}" for number in range(self._counts["describe"])])
        if None in chunks:  # an earlier release ran the `describe` step
            return [None] * len(indices)
        blank_flags = b"".join(filter(None, chunks))
        return [None if blank_flags[index] else pack_features([vectors[index]]) for index in indices]

    def _read_candidates(self, step: str, requests: list[RefitRequest]) -> list[recommendation.Candidate]:
        outputs = self._context.read_outputs(f"{step}:{number}" for number in range(len(requests)))
        return [
            recommendation.Candidate(
                recommendation.format_method_name(refit.settings), refit, Trial.model_validate_json(output)
            )
            for refit, output in zip(requests, outputs, strict=True)
        ]


# The keys are stored in unfinished jobs.
_STEP_HANDLERS: dict[str, Callable[[_Steps], TaskOutputs | JobOutput]] = {
    "describe": _Steps.run_describe,
    "baseline": _Steps.run_baseline,
    "embed": _Steps.run_embed,
    "draw": _Steps.run_draw,
    "challenger": _Steps.run_challenger,
    "conclude": _Steps.run_conclude,
}
