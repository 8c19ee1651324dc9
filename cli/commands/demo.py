"""`ume demo`."""

import io
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from PIL import Image, ImageOps

from cli.connection import open_client
from cli.errors import ExitCode
from cli.input_files import InputFile
from cli.output import print_table
from cli.recognition_output import COLUMNS, FileResult, build_rows
from service.samples.demo import generate_example_files, generate_query_files
from ume_client import Upload

PANEL_HEIGHT, PANEL_GAP = 420, 12


def run_demo(options: Namespace) -> ExitCode:
    with open_client(options) as client:
        collection = client.create_collection(options.collection)
        examples, queries = generate_example_files(), generate_query_files()
        _write_files(examples, options.out / "examples")
        _write_files(queries, options.out / "queries")
        enrolled = collection.enrol(*(Upload(*file) for file in examples.items())).examples
        classes = len({example.label for example in enrolled})
        print(f"Enrolled {len(enrolled)} images of {classes} objects in the collection {collection.name}.\n")

        file_results = []
        for name, content in queries.items():
            result = collection.detect(content) if name == "scene.jpg" else collection.classify(content)
            file_results.append(
                FileResult(InputFile(options.out / "queries" / name, PurePosixPath(name), None), result, None)
            )
        print_table(COLUMNS, (row for file_result in file_results for row in build_rows(file_result)))

        panels = [
            next(iter(examples.values())),
            collection.annotate(queries["noisy.png"]),
            collection.annotate(queries["scene.jpg"], "detect"),
        ]
        montage_path = options.out / "recognition.jpg"
        _concatenate_images(panels).save(montage_path, quality=85)
        print(f"\nSee the outlines in {montage_path}, or go on at {client.url}/#/{collection.name}/recognise")
    return ExitCode.OK


def _write_files(files: Mapping[str, bytes], directory: Path) -> None:
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


def _concatenate_images(files: Sequence[bytes]) -> Image.Image:
    panels = [
        ImageOps.contain(Image.open(io.BytesIO(file)), (4 * PANEL_HEIGHT, PANEL_HEIGHT)) for file in files
    ]
    width = sum(panel.width + PANEL_GAP for panel in panels) - PANEL_GAP
    montage, left = Image.new("RGB", (width, PANEL_HEIGHT), "white"), 0
    for panel in panels:
        montage.paste(panel, (left, 0))
        left += panel.width + PANEL_GAP
    return montage
