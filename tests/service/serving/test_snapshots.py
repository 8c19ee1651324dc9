import gc
import shutil

import numpy as np
import psutil
import pytest

from service.recognition.robust.local_matching import feature_index
from service.recognition.robust.stored_features import unpack_features
from service.samples.augmentation import encode_image, render_scene
from service.samples.objects import generate_background, generate_tile
from service.serving import replica_loader
from service.store.keys import CollectionKeys
from tests.support.api import CollectionClient, run_api

KEYS = CollectionKeys("large")
EXAMPLE_COUNT = 5


@pytest.fixture
def start_api(redis_url, redis_client, tmp_path, monkeypatch):
    """Starts API processes that share a snapshot directory, and for which four examples are many."""
    monkeypatch.setattr(replica_loader, "MIN_EXAMPLE_COUNT", 3)
    monkeypatch.setattr(feature_index, "MAX_SMALL_EXAMPLE_COUNT", 3)
    monkeypatch.setattr(replica_loader, "compute_scrub_interval", lambda *_: 0)
    return lambda: run_api(redis_url, snapshot_directory=tmp_path / "snapshots")


@pytest.fixture
def client(start_api):
    with start_api() as api:
        api.app.state.resources.maintenance.stop()  # so that only the test refreshes snapshots
        client = CollectionClient(api, KEYS.name).create()
        client.examples = [client.enrol(f"label-{seed}", seed) for seed in range(EXAMPLE_COUNT)]
        refresh_snapshots(client)
        yield client


def refresh_snapshots(client):
    client.client.app.state.resources.galleries.refresh_snapshots()


def get_header(client):
    return client.client.app.state.resources.galleries.get_replica(KEYS.name).snapshot_header


def read_files(tmp_path):
    return b"".join(path.read_bytes() for path in (tmp_path / "snapshots").iterdir())


def detect_in_clutter(client, seeds):
    scene, _ = render_scene(
        [generate_tile(seed) for seed in seeds], generate_background(0), np.random.default_rng(0)
    )
    return {
        each["label"]
        for each in client.request_json("POST", "/detect", content=encode_image(scene))["objects"]
    }


def test_another_process_starts_from_the_snapshot_and_applies_later_changes(client, start_api):
    before = client.classify(1)
    client.request_json("DELETE", f"/examples/{client.examples[0]['id']}")
    client.enrol("later", 9)  # takes the deleted example's row
    with start_api() as api:
        api.app.state.resources.maintenance.stop()
        other = CollectionClient(api, KEYS.name)
        assert other.classify(1)["matches"][0] == before["matches"][0]
        assert get_header(other) is not None
        assert [other.classify(seed)["label"] for seed in (0, 9)] == [None, "later"]
        assert detect_in_clutter(other, [0, 2, 9]) == {"label-2", "later"}


def test_a_deleted_example_leaves_the_snapshot(client, redis_client, tmp_path):
    example, header = client.examples[2], get_header(client)
    features = unpack_features(redis_client.hget(KEYS.features, example["id"]))
    traces = [
        example["id"].encode(),
        b"label-2",
        features.thumbnail,
        features.records,
        features.local_features[24:32],
    ]
    assert all(each in read_files(tmp_path) for each in traces)
    client.request_json("DELETE", f"/examples/{example['id']}")
    refresh_snapshots(client)
    assert not any(each in read_files(tmp_path) for each in traces)
    assert get_header(client) not in (None, header)
    assert client.classify(3)["label"] == "label-3"


def test_classes_in_the_snapshot_can_be_filtered_searched_and_changed(client, monkeypatch):
    def set_metadata(index, value):
        path = f"/classes/{client.examples[index]['class_id']}"
        client.request_json("PATCH", path, json={"metadata": {"set": value}})

    def list_labels(**parameters):
        return [
            each["label"] for each in client.request_json("GET", "/classes", params=parameters)["classes"]
        ]

    monkeypatch.setattr(replica_loader, "MAX_CHANGE_COUNT", 0)
    for index in (1, 2):
        set_metadata(index, "alpha")
    refresh_snapshots(client)
    set_metadata(2, "beta")
    set_metadata(3, "alpha")
    assert list_labels(filter="set:alpha") == ["label-1", "label-3"]
    assert list_labels(search="L-2") == ["label-2"]
    labels = [client.classify(seed, filter="set:alpha")["label"] for seed in (1, 2, 3)]
    assert labels == ["label-1", None, "label-3"]
    assert client.classify(1)["matches"][0]["metadata"] == {"set": "alpha"}


def test_a_change_of_settings_keeps_the_snapshot_unless_it_changes_the_indexes(client):
    header = get_header(client)
    for max_scale in (0.1, 0.2):
        client.request_json("PUT", json={"max_scale": max_scale})
        refresh_snapshots(client)
        assert get_header(client) == header
        assert client.classify(1)["label"] is None
    client.request_json("PUT", json={"max_scale": None, "scene_search": False})
    assert get_header(client) not in (None, header)
    assert client.classify(1)["label"] == "label-1"


def test_a_replaced_snapshot_is_unmapped_without_a_garbage_collection(client, tmp_path):
    client.classify(1, filter="set:alpha")
    client.classify(1)
    client.request_json("DELETE", f"/examples/{client.examples[2]['id']}")
    thresholds = gc.get_threshold()
    gc.set_threshold(0)
    try:
        refresh_snapshots(client)
        paths = [each.path for each in psutil.Process().memory_maps() if str(tmp_path) in each.path]
    finally:
        gc.set_threshold(*thresholds)
    assert paths == [str(path) for path in tmp_path.glob("snapshots/*.snapshot")]


def test_a_deleted_collection_loses_its_snapshot(client, tmp_path):
    client.request_json("DELETE")
    refresh_snapshots(client)
    assert read_files(tmp_path) == b""


def test_many_additions_cause_a_rewrite(client, monkeypatch):
    client.enrol("later", 9)
    refresh_snapshots(client)
    assert get_header(client).example_count == EXAMPLE_COUNT
    monkeypatch.setattr(replica_loader, "MAX_CHANGE_COUNT", 1)
    refresh_snapshots(client)
    assert get_header(client).example_count == EXAMPLE_COUNT + 1


def test_a_snapshot_is_not_used_after_redis_is_rolled_back(client, redis_client, start_api, monkeypatch):
    backup = {key: redis_client.dump(key) for key in KEYS.all if redis_client.exists(key)}
    client.request_json("PATCH", f"/classes/{client.examples[0]['class_id']}", json={"label": "lost"})
    monkeypatch.setattr(replica_loader, "MAX_CHANGE_COUNT", 0)
    refresh_snapshots(client)
    for key, value in backup.items():
        redis_client.restore(key, 0, value, replace=True)
    client.enrol("later", 9)  # moves the version beyond the snapshot's
    with start_api() as api:
        assert CollectionClient(api, KEYS.name).classify(0)["label"] == "label-0"


@pytest.mark.parametrize("is_writable", [True, False])
def test_a_damaged_or_unwritable_cache_does_not_stop_queries(client, start_api, tmp_path, is_writable):
    (path,) = tmp_path.glob("snapshots/*.snapshot")
    content = path.read_bytes()
    if is_writable:
        path.unlink()  # `client` still maps it
        path.write_bytes(content[: len(content) // 2])
    else:
        shutil.rmtree(path.parent)
        path.parent.touch()
    with start_api() as api:
        other = CollectionClient(api, KEYS.name)
        assert other.classify(1)["label"] == "label-1"
        assert (get_header(other) is not None) == is_writable
