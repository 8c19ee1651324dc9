"""What each format stored. Every later release must open these files: add to them, never replace them."""

import io
import json
from pathlib import Path

import hiredis
import numpy as np
import pytest
from PIL import Image

from service.collections.refit import refit_collection
from service.samples.augmentation import encode_image
from service.store.records import FORMAT
from tests.support.api import CollectionClient, parse_problem, run_api
from ume_client.schemas.settings import CollectionSettings

STORED = Path(__file__).parent / "fixtures"
EXPECTED = json.loads((STORED / "expected-1.json").read_text())


@pytest.fixture
def collection_client(dedicated_redis):
    with run_api(dedicated_redis.url) as api:
        yield CollectionClient(api, "stored")


def import_archive(collection_client, version=1):
    collection_client.request_json(
        "POST", "/import", content=(STORED / f"archive-{version}.zip").read_bytes()
    )


def replay_redis(collection_client, version=1):
    commands = hiredis.Reader()
    commands.feed((STORED / f"redis-{version}.aof").read_bytes())
    for command in iter(commands.gets, False):
        collection_client.client.app.state.resources.store.redis.execute_command(*command)


@pytest.mark.parametrize("restore", [import_archive, replay_redis])
def test_a_collection_of_format_1_opens_and_answers(collection_client, restore):
    restore(collection_client)
    assert (
        collection_client.request_json("GET").items()
        >= {"method": "robust", "scene_search": False, "max_stretch": 3}.items()
    )
    for example, expected in zip(
        collection_client.request_json("GET", "/examples")["examples"], EXPECTED["examples"], strict=True
    ):
        assert example.items() >= expected.items()
        stored = Image.open(
            io.BytesIO(collection_client.send("GET", f"/examples/{example['id']}/image").content)
        )
        query = encode_image(np.rot90(np.asarray(stored.convert("RGBA"))).copy())
        assert collection_client.request_json("POST", "/classify", content=query)["label"] == example["label"]
    refit_collection(
        collection_client.client.app.state.resources.store,
        collection_client.name,
        CollectionSettings(method="plain", levels=8),
    )
    mean = collection_client.get_mean(EXPECTED["examples"][1]["class_id"])
    np.testing.assert_allclose(np.diag(mean), EXPECTED["plain_mean_diagonal"], atol=1e-8)


def test_a_collection_of_a_later_format_is_left_alone(collection_client):
    replay_redis(collection_client)
    collection_client.client.app.state.resources.store.redis.hset("ume:{stored}:meta", "format", FORMAT + 1)
    for reply in (
        collection_client.send("PUT"),
        collection_client.send("DELETE"),
        collection_client.send("GET", "/examples"),
    ):
        assert parse_problem(reply) == (409, "conflict")


@pytest.mark.parametrize("restore", [import_archive, replay_redis])
def test_format_2_keeps_metadata_thresholds_and_redrawn_regions(collection_client, restore):
    restore(collection_client, 2)
    assert collection_client.request_json("GET")["min_score"] == 0.6
    (found,) = collection_client.request_json("GET", "/classes?filter=year:1993")["classes"]
    assert found["metadata"] == {"set": "été", "year": 1993, "tags": ["a", True]}
    image = Image.open(
        io.BytesIO(collection_client.send("GET", f"/examples/{found['example']}/image").content)
    )
    assert image.getchannel("A").getbbox() == (8, 8, 48, 48)


def test_format_1_is_raised_when_it_first_gets_metadata(collection_client):
    replay_redis(collection_client)
    redis = collection_client.client.app.state.resources.store.redis
    old_epoch = redis.hget("ume:{stored}:meta", "epoch")
    path = f"/classes/{EXPECTED['examples'][0]['class_id']}"
    collection_client.request_json("PATCH", path, json={"metadata": {"sku": 1}})
    stored_format, epoch = redis.hmget("ume:{stored}:meta", "format", "epoch")
    assert int(stored_format) == FORMAT
    assert epoch != old_epoch
