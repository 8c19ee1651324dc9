"""`ume compare`, `ume robustness` and `ume jobs`."""

from argparse import Namespace
from typing import Any

from cli.connection import open_client
from cli.errors import CommandError, ExitCode
from cli.job_output import check_report_option, follow_job, print_job, print_jobs, wait_for_job
from cli.output import print_json, print_stderr, print_table
from ume_client import Client
from ume_client.schemas.jobs import ComparisonResult, Job, JobKind, RobustnessResult


def run_compare(options: Namespace) -> ExitCode:
    split = _drop_unset(kind=options.split, views=options.views, repeats=options.repeats)
    parameters = _drop_unset(
        descriptors=options.descriptors, embeddings=options.embeddings, evaluation=options.evaluation
    )
    return _run_study(options, "comparison", split=split, **parameters)


def run_robustness(options: Namespace) -> ExitCode:
    return _run_study(options, "robustness", **_drop_unset(preset=options.preset, runs=options.runs))


def run_jobs(options: Namespace) -> ExitCode:
    if options.action != "list" and options.id is None:
        raise CommandError(f"A job id is required: ume jobs {options.action} ID", ExitCode.USAGE)
    if (options.action == "enrol") != (options.query is not None):
        raise CommandError(
            "Only `enrol` takes a query, and it needs one: ume jobs enrol ID QUERY", ExitCode.USAGE
        )
    with open_client(options) as client:
        match options.action:
            case "list":
                print_jobs(list(client.jobs.list(options.collection)), options)
            case "show":
                print_job(client, client.jobs.get(options.id), options)
            case "wait":
                print_job(client, wait_for_job(client, options.id), options)
            case "apply":
                print_job(client, _apply_recommendation(client, wait_for_job(client, options.id)), options)
            case "enrol":
                _enrol_query(client, options)
            case "cancel":
                print_jobs([client.jobs.cancel(options.id)], options)
            case "delete":
                client.jobs.delete(options.id)
    return ExitCode.OK


def _drop_unset(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _enrol_query(client: Client, options: Namespace) -> None:
    enrolment = client.jobs.enrol_query(options.id, options.query, label=options.label)
    for warning in enrolment.warnings:
        print_stderr(f"Warning: {warning.message}")
    if options.json:
        print_json(enrolment)
    else:
        print_table(("example", "label"), ((each.id, each.label) for each in enrolment.examples))


def _run_study(options: Namespace, kind: JobKind, **parameters: object) -> ExitCode:
    check_report_option(options)
    with open_client(options) as client:
        job = follow_job(client, client.jobs.start(kind, options.collection, **parameters), options)
        if job is None:
            return ExitCode.OK
        if options.apply:
            print_stderr(
                f"Job {_apply_recommendation(client, job).id} has applied the recommendation "
                f"to {job.collection}."
            )
        else:
            print_stderr(f"To serve the recommended method: ume jobs apply {job.id}")
    return ExitCode.OK


def _apply_recommendation(client: Client, study: Job) -> Job:
    if not isinstance(study.result, ComparisonResult | RobustnessResult):
        raise CommandError(f"Job {study.id} is not a study, so it recommends no method.")
    return wait_for_job(client, client.jobs.submit(study.result.recommendation.refit).id)
