"""The tasks of a `refit` job: fitting any embedding, extracting a large collection in shards, and the switch.

Shards only save the switch work: it extracts whatever they missed, and whatever has changed since.
"""

import hashlib
import struct

import numpy as np

from service.collections.refit import extract_or_raise, map_sources, refit_collection
from service.jobs.context import JobEndedError, JobOutput, TaskContext, TaskOutputs
from service.jobs.planning import REFIT_SHARD_SIZE
from service.recognition.factory import build_method, needs_refit
from service.store.records import ExampleFeatures
from service.studies.labelled_examples import fit_model_to_examples
from ume_client.schemas.jobs import RefitRequest, RefitResult
from ume_client.schemas.settings import CollectionSettings

_LENGTH = struct.Struct("<I")


def run_task(context: TaskContext) -> TaskOutputs | JobOutput:
    request = context.spec.request
    assert isinstance(request, RefitRequest)
    context.check_collection()
    if context.task.step.name == "fit":
        examples = context.get_examples()
        return {"model": fit_model_to_examples(examples, np.arange(len(examples.labels)), request).to_bytes()}
    model = context.read_outputs(["model"])[0] if request.settings.method == "embedded" else None
    if context.task.step.name == "extract":
        return _extract_shard(context, request, model)
    return _switch_method(context, request, model)


def _extract_shard(context: TaskContext, request: RefitRequest, model: bytes | None) -> TaskOutputs:
    method = build_method(request.settings, model)

    def build_output(example_id: str, source: bytes) -> tuple[str, bytes]:
        features, basis = extract_or_raise(method, example_id, source)
        return _format_output_name(method.signature, source), _LENGTH.pack(len(features)) + features + basis

    example_ids = context.store.list_example_ids(
        request.collection, context.task.number * REFIT_SHARD_SIZE, REFIT_SHARD_SIZE
    )
    outputs = []
    for index, (_, output) in enumerate(
        map_sources(context.store, request.collection, example_ids, build_output)
    ):
        outputs.append(output)
        context.report_progress(index / len(example_ids))
    return dict(filter(None, outputs))


def _format_output_name(signature: str, source: bytes) -> str:
    return f"features:{signature}:{hashlib.sha256(source).hexdigest()}"


def _switch_method(context: TaskContext, request: RefitRequest, model: bytes | None) -> JobOutput:
    def report_progress(done: int, total: int) -> None:
        context.report_progress(0.95 * done / max(total, 1))
        # The switch comes next, and a job that has switched must not be called cancelled.
        if done >= total and not context.tasks.block_cancellation():
            raise JobEndedError

    def find_extracted(settings: CollectionSettings, source: bytes) -> ExampleFeatures | None:
        if not has_shards or needs_refit(request.settings, settings):
            return None
        if (output := context.tasks.read([_format_output_name(signature, source)])[0]) is None:
            return None
        end = _LENGTH.size + _LENGTH.unpack_from(output)[0]
        return ExampleFeatures(output[_LENGTH.size : end], output[end:])

    has_shards = any(step.name == "extract" and step.tasks for step in context.spec.steps)
    signature = build_method(request.settings, model).signature
    settings = refit_collection(
        context.store,
        request.collection,
        request.settings,
        model,
        report_progress,
        base_settings=context.spec.settings,
        find_extracted=find_extracted,
    )
    examples = context.store.get_collection(request.collection).examples
    summary = [f"The collection now uses the {settings.method} method, with its {examples:,} examples."]
    return JobOutput(RefitResult(summary=summary, settings=settings, examples=examples), {})
