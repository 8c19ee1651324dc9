import io
import json
import zipfile

import pytest

from service.samples.augmentation import encode_image, render_view
from service.samples.objects import generate_tile
from tests.support.api import CollectionClient, generate_image_file, parse_problem
from tests.support.image_files import build_zip


def read_members(archive):
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        return {name: files.read(name) for name in files.namelist()}


@pytest.fixture
def exported(collection_client):
    collection_client.enrol("é", 1)
    collection_client.enrol("b", 2)
    return collection_client.send("GET", "/export").content


@pytest.mark.parametrize("method", ["robust", "plain"])
def test_an_imported_collection_gives_the_same_answers(api, replica, collection, method, rng):
    origin, copy = (
        CollectionClient(api, collection).create(method=method, allow_mirror=True),
        CollectionClient(replica, f"{collection}-2"),
    )
    for seed in range(6):
        origin.enrol(f"class {seed % 4}", seed)
    archive = origin.send("GET", "/export").content
    assert [copy.send("POST", "/import", content=archive).status_code for _ in range(2)] == [201, 200]
    assert copy.send("GET", "/export").content == archive
    assert copy.request_json("GET", "/examples") == origin.request_json("GET", "/examples")
    assert copy.enrol("class 1", 1)["duplicate"]
    query = encode_image(render_view(generate_tile(2), rng, sigma=0.05).pixels)
    assert copy.request_json("POST", "/classify", content=query) == origin.request_json(
        "POST", "/classify", content=query
    )
    redis = api.app.state.resources.store.redis
    assert {redis.ttl(key) for key in redis.keys(f"*{copy.name}*")} == {-1}


def test_an_import_replaces_only_an_empty_collection(collection_client, exported):
    other = CollectionClient(collection_client.client, f"{collection_client.name}-2").create()
    assert other.classify(1)["label"] is None
    assert other.request_json("POST", "/import", files={"file": ("a.zip", exported)})["method"] == "plain"
    assert other.classify(1)["label"] == "é"
    other.enrol("c", 3)
    assert parse_problem(other.send("POST", "/import", content=exported)) == (409, "conflict")


def edit_manifest(files, line, **changes):
    lines = [json.loads(each) for each in files["collection.jsonl"].splitlines()]
    lines[line] |= changes
    return files | {"collection.jsonl": "\n".join(map(json.dumps, lines))}


def read_row(files, line):
    return json.loads(files["collection.jsonl"].splitlines()[line])


DAMAGE = {
    "later release": lambda files: edit_manifest(files, 0, ume_archive=99, settings="new"),
    "Line 2": lambda files: edit_manifest(files, 1, id="../x"),
    "pair up": lambda files: edit_manifest(files, 2, label="é"),
    "refit": lambda files: edit_manifest(files, 0, settings={"method": "embedded"}),
    "lacks": lambda files: {"collection.jsonl": files["collection.jsonl"]},
    "no line for": lambda files: files | {"collection.jsonl": files["collection.jsonl"].rsplit(b"\n", 2)[0]},
    "repeats the id": lambda files: edit_manifest(files, 2, id=read_row(files, 1)["id"]),
    "repeats a digest": lambda files: edit_manifest(
        files, 2, **read_row(files, 1) | {"id": read_row(files, 2)["id"]}
    ),
    "above max_scale": lambda files: edit_manifest(files, 0, settings={"min_scale": 2, "max_scale": 1}),
    "does not use": lambda files: files | {"model.bin": b"unused"},
    "jsonl has 1,0": lambda files: files | {"collection.jsonl": files["collection.jsonl"] + b"\n" * 10**6},
    "bin has 20,000,000 bytes": lambda files: files | {max(files): bytes(20_000_000)},
    "source is damaged": lambda files: files | {max(files): b"x"},
    "not an exported": lambda files: {"a/1.png": generate_image_file(1)},
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_archive_leaves_nothing(collection_client, exported, cause, monkeypatch):
    monkeypatch.setattr("service.collections.batch_writer._EXAMPLES_PER_BATCH", 1)
    target = CollectionClient(collection_client.client, f"{collection_client.name}-2")
    response = target.send("POST", "/import", content=build_zip(DAMAGE[cause](read_members(exported))))
    assert parse_problem(response) == (422, "invalid_input")
    assert cause in response.json()["detail"]
    assert collection_client.client.app.state.resources.store.redis.keys(f"*{target.name}*") == []
