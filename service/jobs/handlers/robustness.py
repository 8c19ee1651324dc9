"""The tasks of a `robustness` job: one for each run, and the conclusion."""

import numpy as np
from pydantic import TypeAdapter

from service.jobs.context import JobOutput, TaskContext, TaskOutputs
from service.recognition.factory import build_method
from service.studies import robustness, robustness_selection
from service.studies.recommendation import format_method_name
from service.studies.report import figures
from ume_client.schemas.jobs import NoisePoint, Recommendation, RobustnessRequest, RobustnessResult

_POINTS = TypeAdapter(list[NoisePoint])


def run_task(context: TaskContext) -> TaskOutputs | JobOutput:
    request = context.spec.request
    assert isinstance(request, RobustnessRequest)
    return _run_once(context, request) if context.task.step.name == "run" else _build_output(context, request)


def _run_once(context: TaskContext, request: RobustnessRequest) -> TaskOutputs:
    rng, examples = np.random.default_rng([request.seed, context.task.number]), context.get_examples()
    classes = rng.permutation(examples.labels.max() + 1)[: request.classes]
    chosen = np.array([rng.choice(np.flatnonzero(examples.labels == label)) for label in classes])
    images = (source.image for source in examples.load(chosen))
    # The views have a uniform background, so the scene search would only cost time.
    default = build_method(
        context.spec.settings.model_copy(update={"method": "robust", "scene_search": False})
    )
    return {
        context.task.name: _POINTS.dump_json(
            robustness.run_once(images, default, request, rng, context.report_progress)
        )
    }


def _build_output(context: TaskContext, request: RobustnessRequest) -> JobOutput:
    runs = context.read_outputs(f"run:{number}" for number in range(request.runs or 0))
    points = robustness.average_runs([_POINTS.validate_json(item) for item in runs])
    default, plain = robustness_selection.select_classifiers(points)
    assert plain.levels
    current_method = context.spec.settings.method
    method, accuracy = robustness_selection.select_method(current_method, default, plain)
    if method == "plain":
        refit = context.spec.build_refit_request(
            method=method, levels=plain.levels, classifier=plain.classifier
        )
    elif method == "robust":
        refit = context.spec.build_refit_request(method=method)
    else:
        refit = context.spec.build_current_method_request()
    recommendation = Recommendation(name=format_method_name(refit.settings), accuracy=accuracy, refit=refit)
    decision = f"{'Keep' if method == current_method else 'Use'} the {method} method."
    result = RobustnessResult(
        summary=[decision, *robustness_selection.format_summary(points, default, plain)],
        recommendation=recommendation,
        recommended_levels=plain.levels,
        points=points,
    )
    parts = {
        "noise": figures.plot_noise_curves(points, plain.levels),
        "levels": figures.plot_level_curves(points),
    }
    return JobOutput(result, parts)
