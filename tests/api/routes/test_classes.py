import numpy as np

from tests.support.api import CollectionClient, compute_reference_mean, generate_image_file, parse_problem


def test_a_renamed_class_keeps_its_id_and_frees_its_label(collection_client, replica):
    example = collection_client.enrol("old", 1)
    path = f"/classes/{example['class_id']}"
    for _ in range(2):
        renamed = collection_client.request_json("PATCH", path, json={"label": "new"})
        assert renamed == {
            "id": example["class_id"],
            "label": "new",
            "count": 1,
            "example": example["id"],
            "metadata": {},
        }
    assert CollectionClient(replica, collection_client.name).classify(1)["label"] == "new"
    assert collection_client.enrol("new", 1)["duplicate"]
    assert collection_client.enrol("old", 2)["class_id"] != example["class_id"]


def test_renaming_onto_another_label_needs_merge(collection_client):
    path = f"/classes/{collection_client.enrol('a', 1)['class_id']}"
    target = collection_client.enrol("b", 2)["class_id"]
    collection_client.enrol("a", 3)
    collection_client.enrol("b", 3)
    assert parse_problem(collection_client.send("PATCH", path, json={"label": "b"})) == (409, "conflict")
    assert collection_client.request_json("PATCH", f"{path}?merge=true", json={"label": "b"})["id"] == target
    assert collection_client.get_counts() == {"b": 3}
    assert collection_client.enrol("b", 1)["duplicate"]
    assert [match["label"] for match in collection_client.classify(1)["matches"]] == ["b"]
    np.testing.assert_allclose(
        collection_client.get_mean(target),
        compute_reference_mean(map(generate_image_file, [1, 2, 3])),
        atol=1e-9,
    )
    assert parse_problem(collection_client.send("GET", path)) == (404, "not_found")


def test_classes_come_in_pages_by_label(collection_client):
    for seed, label in enumerate("dbéac"):
        collection_client.enrol(label, seed)
    first = collection_client.request_json("GET", "/classes?limit=3")
    rest = collection_client.request_json("GET", f"/classes?limit=3&cursor={first['next']}")
    assert "".join(each["label"] for each in first["classes"] + rest["classes"]) == "abcdé"
    assert (rest["total"], rest["next"]) == (5, None)


def test_deleting_a_class_leaves_nothing_of_it_in_redis(collection_client):
    collection_client.enrol("kept", 1)
    redis = collection_client.client.app.state.resources.store.redis

    def read_redis_contents():
        keys = [
            key
            for key in redis.keys(f"*{collection_client.name}*")
            if not key.endswith((b"meta", b"changes", b"graves"))
        ]
        return {
            key: redis.hgetall(key) if redis.type(key) == b"hash" else redis.zrange(key, 0, -1)
            for key in keys
        }

    before = read_redis_contents()
    collection_client.enrol("gone", 2)
    collection_client.request_json("DELETE", f"/classes/{collection_client.enrol('gone', 3)['class_id']}")
    assert read_redis_contents() == before
    assert collection_client.classify(2)["label"] is None
