"""The command line's grammar. It imports only the standard library, so that `--help` is instant."""

import os
from argparse import ArgumentParser, RawDescriptionHelpFormatter, _SubParsersAction
from pathlib import Path

from cli.argument_types import (
    parse_box,
    parse_filter_term,
    parse_fraction,
    parse_json_object,
    parse_list,
    parse_non_negative_int,
    parse_polygon,
    parse_positive_int,
    parse_report_path,
    parse_setting,
)

type Commands = "_SubParsersAction[ArgumentParser]"

EPILOG = """\
first steps:
  ume serve                      start the service, and leave it running
  ume demo                       enrol sample images and recognise them

exit status:
  0 done, 1 failed, 2 wrong usage, 3 service unreachable, 4 unrecognised (--strict)"""


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="ume",
        description="Recognise an object from a few example images.",
        epilog=EPILOG,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for add in (
        _add_service_commands,
        _add_recognition_commands,
        _add_class_commands,
        _add_job_commands,
        _add_collection_commands,
    ):
        add(commands)
    return parser


def _add_service_commands(commands: Commands) -> None:
    serve = _add_command(commands, "serve", "serve:run_serve", "run the API, the console, a worker and Redis")
    serve.add_argument("--host", help="address to listen on (127.0.0.1); any other needs an API key")
    serve.add_argument("--port", type=int, help="port to listen on (8000); 0 picks a free one")
    serve.add_argument(
        "--data-dir",
        type=Path,
        default=os.environ.get("UME_DATA_DIR") or None,
        metavar="DIR",
        help="where the private Redis keeps its data (UME_DATA_DIR, or the user's data directory)",
    )
    serve.add_argument("--processes", type=parse_positive_int, metavar="N", help="API processes (1)")
    serve.add_argument(
        "--workers", type=parse_non_negative_int, default=1, metavar="N", help="job workers (1)"
    )
    serve.add_argument(
        "--key-file",
        type=Path,
        metavar="FILE",
        help="require the API key in this file, which is made if missing; UME_API_KEYS overrides it",
    )
    _add_command(commands, "worker", "serve:run_worker", "run jobs from the Redis at UME_REDIS_URL")
    _add_command(
        commands, "compile", "serve:run_compile", "compile the Numba kernels ahead of the first start"
    )


def _add_recognition_commands(commands: Commands) -> None:
    demo = _add_remote_command(
        commands, "demo", "demo:run_demo", "enrol sample images and recognise deformed views of them"
    )
    demo.add_argument("--collection", default="demo", help="the collection to use (demo)")
    demo.add_argument(
        "--out", type=Path, default=Path("ume-demo"), metavar="DIR", help="for the images (ume-demo)"
    )

    enrol = _add_remote_command(
        commands, "enrol", "enrol:run_enrol", "add examples to a collection, creating it if needed"
    )
    enrol.add_argument("collection")
    enrol.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="directories, images or zips")
    label_source = enrol.add_mutually_exclusive_group()
    label_source.add_argument("--label", help="one label for all, instead of labels from paths")
    label_source.add_argument(
        "--manifest",
        type=Path,
        metavar="FILE",
        help="CSV or JSON Lines with file, label, box or polygon, and metadata columns",
    )
    enrol.add_argument(
        "--metadata", type=parse_json_object, metavar="JSON", help="for every class that is enrolled into"
    )
    enrol.add_argument(
        "--filename-encoding", metavar="CODEPAGE", help="of a zip's names if not UTF-8, such as cp850 or gbk"
    )
    _add_parallel_option(enrol)
    _add_json_option(enrol)

    for name, summary in [
        ("classify", "identify the object in each image"),
        ("detect", "find every known object"),
    ]:
        query = _add_remote_command(commands, name, f"recognise:run_{name}", summary)
        query.add_argument("collection")
        query.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="images or directories")
        query.add_argument("--annotate", type=Path, metavar="DIR", help="save the images with outlines drawn")
        query.add_argument("--strict", action="store_true", help="exit with 4 if an image is not recognised")
        query.add_argument("--crop", type=Path, metavar="DIR", help="save each accepted object, rectified")
        _add_filter_option(query)
        query.add_argument(
            "--min-score", type=parse_fraction, metavar="P", help="the lowest score that is accepted"
        )
        query.add_argument(
            "--min-visible-fraction",
            type=parse_fraction,
            metavar="F",
            help="the lowest visible fraction that is accepted",
        )
        query.add_argument(
            "--show",
            action="append",
            default=[],
            metavar="KEY",
            help="add a column for this metadata key; repeatable",
        )
        if name == "classify":
            query.add_argument("--hints", action="store_true", help="add a column that says what to retake")
        else:
            query.add_argument(
                "--candidates", action="store_true", help="add rows for objects that were not accepted"
            )
        query.set_defaults(hints=False, candidates=False)
        _add_parallel_option(query)
        _add_format_options(query)


def _add_class_commands(commands: Commands) -> None:
    classes = _add_remote_command(commands, "classes", "classes:run_classes", "list or search the classes")
    classes.add_argument("collection")
    classes.add_argument(
        "--search", metavar="TEXT", help="only labels that contain this, whatever its case and accents"
    )
    _add_filter_option(classes)
    _add_format_options(classes)

    metadata = _add_remote_command(
        commands, "metadata", "classes:run_metadata", "print or replace a class's metadata"
    )
    metadata.add_argument("collection")
    metadata.add_argument("label")
    metadata.add_argument(
        "metadata", nargs="?", type=parse_json_object, metavar="JSON", help="the new metadata; {} clears it"
    )

    examples = _add_remote_command(
        commands, "examples", "classes:run_examples", "list the examples and their outlines"
    )
    examples.add_argument("collection")
    examples.add_argument("label", nargs="?", help="only this class's examples")
    _add_json_option(examples)

    redraw = _add_remote_command(commands, "redraw", "classes:run_redraw", "replace an example's outline")
    redraw.add_argument("collection")
    redraw.add_argument("example", help="its id, from `ume examples`")
    region = redraw.add_mutually_exclusive_group(required=True)
    region.add_argument("--box", type=parse_box, metavar="X,Y,W,H", help="in pixels of the uploaded image")
    region.add_argument("--polygon", type=parse_polygon, metavar="X,Y,…", help="3 or more corners")
    region.add_argument("--automatic", action="store_true", help="remove the region and find the object")


def _add_job_commands(commands: Commands) -> None:
    evaluate = _add_remote_command(
        commands, "evaluate", "evaluate:run_evaluate", "measure accuracy on labelled photographs"
    )
    evaluate.add_argument("collection")
    evaluate.add_argument("directory", type=Path, help="labelled as for `enrol`, or by its manifest.json")
    evaluate.add_argument(
        "--min-score", type=parse_fraction, metavar="P", help="the threshold (the collection's)"
    )
    evaluate.add_argument(
        "--max-error-rate",
        type=parse_fraction,
        metavar="P",
        help="find the threshold for this error rate (0.01)",
    )
    evaluate.add_argument("--no-wait", action="store_true", help="print the job's id and return")
    _add_report_option(evaluate)

    compare = _add_study_command(commands, "compare", "find the method that suits a collection")
    compare.add_argument(
        "--descriptors",
        type=parse_list,
        metavar="A,B",
        help="of hog, eoh, lbp, brisk, surf, ume and colour; + joins several",
    )
    compare.add_argument(
        "--embeddings", type=parse_list, metavar="A,B", help="of fda, lfda, mfa, mmc, dla, dne and none"
    )
    compare.add_argument(
        "--split", choices=["even", "random", "grouped"], help="how views are held out (even)"
    )
    compare.add_argument("--views", type=parse_positive_int, metavar="N", help="training views a class (8)")
    compare.add_argument("--repeats", type=parse_positive_int, metavar="N", help="splits to average over (3)")
    compare.add_argument("--evaluation", metavar="ID", help="compare on this evaluation job's queries")
    robustness = _add_study_command(commands, "robustness", "measure accuracy under deformation and noise")
    robustness.add_argument("--preset", choices=["quick", "paper"], help="the size of the study (quick)")
    robustness.add_argument(
        "--runs", type=parse_positive_int, metavar="N", help="overrides the preset's run count"
    )

    jobs = _add_remote_command(commands, "jobs", "jobs:run_jobs", "list jobs, or act on one")
    actions = ["list", "show", "wait", "apply", "enrol", "cancel", "delete"]
    jobs.add_argument("action", nargs="?", default="list", choices=actions, help="`apply` serves the winner")
    jobs.add_argument("id", nargs="?", help="the job to act on")
    jobs.add_argument("query", nargs="?", help="for `enrol`: the id of the evaluation's query")
    jobs.add_argument("--label", help="for `enrol`: the label, if not the query's own")
    jobs.add_argument("--collection", help="list only this collection's jobs")
    _add_report_option(jobs)


def _add_collection_commands(commands: Commands) -> None:
    _add_json_option(
        _add_remote_command(commands, "collections", "collections:run_collections", "list the collections")
    )
    configure = _add_remote_command(
        commands, "configure", "collections:run_configure", "print or change a collection's settings"
    )
    configure.add_argument("collection")
    configure.add_argument(
        "settings", nargs="*", type=parse_setting, metavar="NAME=VALUE", help="such as min_score=0.9"
    )
    export = _add_remote_command(
        commands, "export", "collections:run_export", "save a collection to an archive"
    )
    export.add_argument("collection")
    export.add_argument("file", type=Path)
    import_parser = _add_remote_command(
        commands, "import", "collections:run_import", "load a collection from an archive"
    )
    import_parser.add_argument("collection")
    import_parser.add_argument("file", type=Path)


def _add_command(commands: Commands, name: str, function: str, summary: str) -> ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    parser.set_defaults(function=f"cli.commands.{function}")
    return parser


def _add_remote_command(commands: Commands, name: str, function: str, summary: str) -> ArgumentParser:
    parser = _add_command(commands, name, function, summary)
    parser.epilog = "The API key, if the service needs one, is read from UME_API_KEY."
    parser.add_argument("--url", help="the service's address (UME_URL, or http://127.0.0.1:8000)")
    return parser


def _add_study_command(commands: Commands, name: str, summary: str) -> ArgumentParser:
    parser = _add_remote_command(commands, name, f"jobs:run_{name}", summary)
    parser.add_argument("collection")
    completion_group = parser.add_mutually_exclusive_group()
    completion_group.add_argument("--apply", action="store_true", help="then serve the recommended method")
    completion_group.add_argument("--no-wait", action="store_true", help="print the job's id and return")
    _add_report_option(parser)
    return parser


def _add_report_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--report", type=parse_report_path, metavar="FILE", help="save as .html, .csv or .json"
    )
    _add_json_option(parser)


def _add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def _add_format_options(parser: ArgumentParser) -> None:
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--csv", action="store_true", help="print CSV")


def _add_filter_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--filter",
        action="append",
        type=parse_filter_term,
        metavar="KEY:VALUE",
        help="only classes with this metadata; repeatable",
    )


def _add_parallel_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--parallel", type=parse_positive_int, default=4, metavar="N", help="requests at once (4)"
    )
