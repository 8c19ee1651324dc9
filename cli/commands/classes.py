"""`ume classes`, `ume metadata`, `ume examples` and `ume redraw`."""

import json
from argparse import Namespace

from cli.connection import open_client
from cli.errors import CommandError, ExitCode
from cli.output import Cell, print_csv, print_json, print_table
from ume_client import RemoteCollection
from ume_client.schemas.collections import ClassSummary, Example

EXAMPLE_COLUMNS = ("id", "label", "file", "outline")


def run_classes(options: Namespace) -> ExitCode:
    with open_client(options) as client:
        collection = client.collection(options.collection)
        classes = list(collection.classes(search=options.search, filter=options.filter))
    if options.json:
        print_json(classes)
    else:
        rows = [(each.label, each.count, json.dumps(each.metadata, ensure_ascii=False)) for each in classes]
        (print_csv if options.csv else print_table)(("label", "examples", "metadata"), rows)
    return ExitCode.OK


def run_metadata(options: Namespace) -> ExitCode:
    with open_client(options) as client:
        collection = client.collection(options.collection)
        summary = _find_class(collection, options.label)
        if options.metadata is not None:
            summary = collection.set_metadata(summary.id, options.metadata)
    print_json(summary.metadata)
    return ExitCode.OK


def run_examples(options: Namespace) -> ExitCode:
    with open_client(options) as client:
        collection = client.collection(options.collection)
        class_id = None if options.label is None else _find_class(collection, options.label).id
        examples = list(collection.examples(class_id))
    if options.json:
        print_json(examples)
    else:
        print_table(EXAMPLE_COLUMNS, map(_build_example_row, examples))
    return ExitCode.OK


def run_redraw(options: Namespace) -> ExitCode:
    with open_client(options) as client:
        collection = client.collection(options.collection)
        example = collection.redraw_example(options.example, box=options.box, polygon=options.polygon)
    print_table(EXAMPLE_COLUMNS, [_build_example_row(example)])
    return ExitCode.OK


def _find_class(collection: RemoteCollection, label: str) -> ClassSummary:
    if not label or (summary := next(collection.classes(label), None)) is None:
        raise CommandError(f"{collection.name} has no class with the label {label!r}.")
    return summary


def _build_example_row(example: Example) -> tuple[Cell, ...]:
    outline = " ".join(f"{round(x)},{round(y)}" for x, y in example.outline or ()) or None
    return example.id, example.label, example.filename, outline
