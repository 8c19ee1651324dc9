"""The progress and the results of jobs, for the commands that start or show them."""

import textwrap
from argparse import Namespace

from cli.errors import CommandError, ExitCode
from cli.output import print_json, print_stderr, print_table, show_progress
from ume_client import Client
from ume_client.files import save_file
from ume_client.schemas.jobs import ComparisonResult, EvaluationResult, Job

_MAX_PRINTED_ROWS = 10  # of confusions and of failures; the reports have more


def check_report_option(options: Namespace) -> None:
    if options.no_wait and options.report:
        raise CommandError(
            "With --no-wait, save the report later: ume jobs wait ID --report FILE", ExitCode.USAGE
        )


def follow_job(client: Client, job: Job, options: Namespace) -> Job | None:
    """Wait for a new job, print it and return it. With --no-wait, print only its id and return None."""
    if options.no_wait:
        print(job.model_dump_json(indent=2) if options.json else job.id)
        return None
    print_stderr(f"Started job {job.id}.")
    job = wait_for_job(client, job.id)
    print_job(client, job, options)
    return job


def wait_for_job(client: Client, job_id: str) -> Job:
    try:
        with show_progress("Working") as update_progress:
            return client.jobs.wait(job_id, on_progress=lambda job: update_progress(job.progress, job.stage))
    except KeyboardInterrupt:
        print_stderr(f"The job is still running. To stop it: ume jobs cancel {job_id}")
        raise


def print_jobs(jobs: list[Job], options: Namespace) -> None:
    if options.json:
        print_json(jobs)
        return
    print_table(
        ("id", "kind", "collection", "status", "done", "started"),
        (
            (job.id, job.kind, job.collection, job.status, f"{job.progress:.0%}", _format_local_time(job))
            for job in jobs
        ),
    )


def _format_local_time(job: Job) -> str:
    return f"{job.created_at.astimezone():%Y-%m-%d %H:%M}"


def print_job(client: Client, job: Job, options: Namespace) -> None:
    if options.json:
        print_json(job)
    elif job.result is None:
        print_jobs([job], options)
        print_stderr(job.error or job.stage)
    else:
        if isinstance(job.result, ComparisonResult):
            _print_finalists(job.result)
        elif isinstance(job.result, EvaluationResult):
            _print_failures(job.result)
        print(*(textwrap.fill(sentence, 100) for sentence in job.result.summary), sep="\n")
    if options.report:
        save_file([client.jobs.report(job.id, options.report.suffix[1:].lower())], options.report)


def _print_failures(result: EvaluationResult) -> None:
    if failures := result.failures[:_MAX_PRINTED_ROWS]:
        print_table(
            ("query", "file", "outcome", "reason", "best match", "score"),
            (
                (
                    each.id,
                    each.filename,
                    each.outcome,
                    each.reason,
                    *((each.match.label, each.match.score) if each.match else (None, None)),
                )
                for each in failures
            ),
        )
        if unprinted_count := result.failure_count - len(failures):
            print(f"and {unprinted_count:,} more failures, which --report lists")
        print()
    if confusions := result.confusions[:_MAX_PRINTED_ROWS]:
        print_table(
            ("label", "confused with", "queries", "accepted"),
            ((each.expected, each.predicted, each.count, each.accepted) for each in confusions),
        )
        print()


def _print_finalists(result: ComparisonResult) -> None:
    print_table(
        ("method", "test top-1", "test correct", "deformed top-1", "false accepts"),
        (
            (
                each.name,
                *(
                    f"{fraction:.1%}"
                    for fraction in (
                        each.accuracy,
                        each.accepted,
                        each.deformed_accuracy,
                        each.strangers_accepted,
                    )
                ),
            )
            for each in result.finalists
        ),
    )
    print()
