"""`ume collections`, `ume configure`, `ume export` and `ume import`."""

from argparse import Namespace

from cli.connection import open_client
from cli.errors import ExitCode
from cli.output import format_count, print_json, print_table
from ume_client.schemas.settings import CollectionSettings


def run_collections(options: Namespace) -> ExitCode:
    with open_client(options) as client:
        collections = list(client.collections())
    if options.json:
        print_json(collections)
    else:
        rows = (
            (collection.name, collection.method, collection.classes, collection.examples)
            for collection in collections
        )
        print_table(("name", "method", "classes", "examples"), rows)
    return ExitCode.OK


def run_configure(options: Namespace) -> ExitCode:
    with open_client(options) as client:
        collection = client.collection(options.collection)
        info = collection.info()  # a PUT alone would create a mistyped collection
        if options.settings:
            info = collection.configure(**dict(options.settings))
    print_json(info.model_dump(include=set(CollectionSettings.model_fields)))
    return ExitCode.OK


def run_export(options: Namespace) -> ExitCode:
    with open_client(options) as client:
        client.collection(options.collection).export_to(options.file)
    print(
        f"Saved {options.collection} to {options.file} ({format_count(options.file.stat().st_size, 'byte')})."
    )
    return ExitCode.OK


def run_import(options: Namespace) -> ExitCode:
    with open_client(options) as client:
        collection = client.collection(options.collection).import_from(options.file)
    classes = format_count(collection.classes, "class", "classes")
    print(f"Imported {format_count(collection.examples, 'example')} of {classes} as {collection.name}.")
    return ExitCode.OK
