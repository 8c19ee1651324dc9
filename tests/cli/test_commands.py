import csv
import io
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from service.samples.augmentation import encode_image, render_view
from service.samples.objects import generate_card, generate_tile
from tests.support.image_files import build_zip_with_raw_names


def write_files(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else encode_image(content))


def parse_labels(run):
    return sorted(example["label"] for example in json.loads(run.out)["examples"])


@pytest.mark.parametrize(
    ("files", "arguments", "expected"),
    [
        (["in/cat/1.png", "in/dog/1.PNG"], ["in"], ["cat", "dog"]),
        (["in/set/cat/1.png", "in/set/dog/1.png"], ["in/"], ["cat", "dog"]),
        (["in/cat/1.png", "in/dog/1.png"], ["in/cat", "in/dog"], ["cat", "dog"]),
        (["in/cat.png", "in/dog.png"], ["in"], ["cat", "dog"]),
        (["cat__0.png", "cat__1.png"], ["."], ["cat", "cat"]),
        ([".stash/cat.png"], [".stash"], ["cat"]),
        (["in/a.png", "in/b.png"], ["in", "--label", "pet"], ["pet", "pet"]),
        (['in/"a" [b] 50% é🂭/1.png', "in/c\\d/1.png"], ["in"], ['"a" [b] 50% é🂭', "c\\d"]),
    ],
)
def test_labels_come_from_directories_or_file_names(ume, collection, files, arguments, expected):
    write_files({name: generate_tile(seed) for seed, name in enumerate(files)})
    assert parse_labels(ume("enrol", collection, *arguments, "--json")) == expected


def test_a_zip_is_enrolled_like_its_directory(ume, collection):
    write_files({"in/cat/1.png": generate_tile(1), "in/dog/1.png": generate_tile(2)})
    assert parse_labels(ume("enrol", collection, shutil.make_archive("pets", "zip", "in"), "--json")) == [
        "cat",
        "dog",
    ]


def test_a_zip_in_a_code_page_needs_filename_encoding(ume, collection):
    write_files(
        {"pets.zip": build_zip_with_raw_names({"狗/1.png".encode("gbk"): encode_image(generate_tile(1))})}
    )
    rejected = ume("enrol", collection, "pets.zip")
    assert (rejected.status, "--filename-encoding" in rejected.err) == (1, True)
    assert parse_labels(ume("enrol", collection, "pets.zip", "--filename-encoding", "gbk", "--json")) == [
        "狗"
    ]


def test_enrolling_lists_what_it_skips_and_is_safe_to_repeat(ume, collection):
    write_files({"in/cat/1.png": generate_tile(1), "in/.DS_Store": b"", "in/notes.txt": b"hello"})
    Path("in/cat/loop").symlink_to("..")
    first = ume("enrol", collection, "in")
    assert first.status == 0
    assert "1 new example of 1 class" in first.out
    assert all(name in first.err for name in (".DS_Store", "notes.txt", "loop"))

    write_files(
        {"in/cat/cut\x1b[2J.png": encode_image(generate_tile(2))[:300], "in/dog/1.png": generate_tile(3)}
    )
    second = ume("enrol", collection, "in")
    assert second.status == 1
    assert "1 new example of 1 class" in second.out
    assert "1 already there, 4 skipped" in second.out
    assert "truncated" in second.err
    assert "\x1b" not in second.err


def test_results_come_as_a_table_json_csv_and_images(ume, collection, rng):
    write_files(
        {
            "in/=1+1.png": generate_card(1),
            "q/a.png": render_view(generate_card(1), rng).pixels,
            "q/a.jpg": render_view(generate_card(2), rng).pixels,
        }
    )
    ume("enrol", collection, "in")

    table = ume("classify", collection, "q", "--annotate", "drawn")
    assert table.status == 0
    header, unknown, known = (line.split() for line in table.out.splitlines())
    assert (header[:2], known[:2], unknown[5]) == (["FILE", "LABEL"], ["q/a.png", "=1+1"], "unknown")
    for name in ("a.annotated.jpg", "a-2.annotated.jpg"):
        with Image.open(f"drawn/{name}") as image:
            assert image.size == (400, 400)

    assert [
        each["result"]["label"] for each in json.loads(ume("classify", collection, "q", "--json").out)
    ] == [None, "=1+1"]
    rows = csv.DictReader(io.StringIO(ume("detect", collection, "q", "--csv").out))
    assert [row["label"] for row in rows] == ["", "'=1+1"]

    assert ume("classify", collection, "q/a.png", "--strict").status == 0
    assert ume("classify", collection, "q", "--strict").status == 4
    write_files({"q/b.png": b"no image"})
    mixed = ume("detect", collection, "q")
    assert (mixed.status, len(mixed.out.splitlines())) == (1, 4)


def test_a_collection_is_exported_and_imported(ume, collection):
    write_files({"in/cat.png": generate_tile(1), "in/dog.png": generate_tile(2)})
    ume("enrol", collection, "in")
    assert ume("export", collection, "pets.zip").status == 0
    assert "2 examples of 2 classes" in ume("import", f"{collection}-2", "pets.zip").out
    assert [f"{collection}-2", "robust", "2", "2"] in [
        line.split() for line in ume("collections").out.splitlines()
    ]


def test_a_comparison_is_run_reported_and_applied(ume, collection, rng):
    write_files(
        {
            f"in/{seed}/{n}.png": render_view(generate_tile(seed), rng, frame=(128, 128)).pixels
            for seed in range(3)
            for n in range(4)
        }
    )
    ume("enrol", collection, "in")
    study = ("compare", collection, "--descriptors", "HOG, colour", "--embeddings", "fda", "--repeats", "1")
    job = ume(*study, "--no-wait").out.strip()

    assert "TEST TOP-1" in ume("jobs", "wait", job, "--report", "report.csv").out
    assert "colour" in Path("report.csv").read_text()
    assert json.loads(ume("jobs", "apply", job, "--json").out)["result"]["examples"] == 12
    assert ume("jobs", "delete", job).status == 0
    assert [each["kind"] for each in json.loads(ume("jobs", "--collection", collection, "--json").out)] == [
        "refit"
    ]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["classify", "absent", "a.png"], 1, "absent"),
        (["classify", "absent", "b.png"], 1, "no file or directory b.png"),
        (["enrol", "bad name", "a.png"], 1, "name"),
        (["import", "new", "b.zip"], 1, "Cannot read b.zip"),
        (["collections", "--url", "ftp://127.0.0.1"], 1, "must look like"),
        (["jobs", "cancel"], 2, "job id is required"),
    ],
)
def test_failures_are_one_plain_line(ume, arguments, status, message):
    write_files({"a.png": generate_tile(1)})
    run = ume(*arguments)
    assert (run.status, run.out, len(run.err.splitlines())) == (status, "", 1)
    assert message in run.err


def test_a_service_that_is_down_has_its_own_status(ume, monkeypatch):
    monkeypatch.setattr("ume_client.transport.INITIAL_BACKOFF_SECONDS", 0)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        run = ume("collections", "--url", f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert run.status == 3
    assert "Start the service with `ume serve`" in run.err


def test_help_loads_no_library():
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    run = subprocess.run(
        [sys.executable, "-m", "cli", "--help"], env=environment, capture_output=True, text=True
    )
    assert "enrol" in run.stdout
    assert "argparse" in run.stderr
    assert not [name for name in ("httpx", "pydantic", "numpy") if name in run.stderr]
