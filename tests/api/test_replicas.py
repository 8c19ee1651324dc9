import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from redis.exceptions import ConnectionError as RedisConnectionError

from api.uploads import route
from service import enrolment
from service.store.transactions import Transaction
from tests.support.api import (
    PLAIN,
    CollectionClient,
    compute_reference_mean,
    generate_image_file,
    parse_problem,
)


def test_sixteen_clients_on_two_replicas_leave_every_mean_right(collection_client, replica):
    collection_client.create(classifier="nearest")
    clients = [collection_client, CollectionClient(replica, collection_client.name)]

    def find_nearest_example(reader, seed):
        return next((match["example"] for match in reader.classify(seed)["matches"]), None)

    def run_client(number):
        choices, kept = random.Random(number), {}
        for seed in range(5 * number, 5 * number + 5):
            writer, reader = choices.sample(clients, 2)
            example = writer.enrol(choices.choice("abc"), seed)
            assert find_nearest_example(reader, seed) == example["id"]
            if choices.random() < 0.4:
                reader.request_json("DELETE", f"/examples/{example['id']}")
                assert find_nearest_example(writer, seed) != example["id"]
            else:
                kept[seed] = example
        return kept

    with ThreadPoolExecutor(16) as pool:
        kept = {seed: example for part in pool.map(run_client, range(16)) for seed, example in part.items()}
    classes = collection_client.request_json("GET", "/classes")["classes"]
    assert sum(each["count"] for each in classes) == len(kept)
    for each in classes:
        files = [
            generate_image_file(seed) for seed, example in kept.items() if example["label"] == each["label"]
        ]
        np.testing.assert_allclose(
            collection_client.get_mean(each["id"]), compute_reference_mean(files), atol=1e-9
        )
    assert clients[0].classify(999) == clients[1].classify(999)


def test_the_same_upload_through_both_replicas_at_once_is_one_example(collection_client, replica):
    with ThreadPoolExecutor(8) as pool:
        responses = list(
            pool.map(
                lambda each: each.enrol("a", 1),
                [collection_client, CollectionClient(replica, collection_client.name)] * 4,
            )
        )
    assert (
        len({response["id"] for response in responses})
        == [response["duplicate"] for response in responses].count(False)
        == 1
    )


def test_a_write_whose_response_was_lost_counts_once_when_retried(collection_client, monkeypatch):
    commit = Transaction.commit

    def commit_and_drop_response(transaction, **options):
        commit(transaction, **options)
        raise RedisConnectionError

    with monkeypatch.context() as patch:
        patch.setattr(Transaction, "commit", commit_and_drop_response)
        assert (
            collection_client.send("POST", "/examples?label=a", content=generate_image_file(1)).status_code
            == 503
        )
    assert collection_client.enrol("a", 1)["duplicate"]
    assert collection_client.get_counts() == {"a": 1}


def test_a_replica_that_is_far_behind_catches_up(collection_client, replica, monkeypatch):
    monkeypatch.setattr("service.store.transactions.MAX_TOMBSTONES", 2)
    monkeypatch.setattr("service.store.change_feed._PAGE_ITEMS", 2)
    examples = [collection_client.enrol(str(seed), seed) for seed in range(6)]
    lagging = CollectionClient(replica, collection_client.name)
    assert lagging.classify(0)["label"] == "0"
    for example in examples[:3]:
        collection_client.request_json("DELETE", f"/examples/{example['id']}")
    collection_client.enrol("6", 6)
    assert {match["label"] for match in lagging.classify(0)["matches"]} == set("3456")
    assert (
        replica.app.state.resources.store.redis.zcard(f"ume:{{{collection_client.name}}}:changes")
        == 2 * 4 + 2
    )


def test_an_abandoned_feed_read_leaves_no_pending_response(collection_client, api, monkeypatch):
    monkeypatch.setattr("service.store.change_feed._PAGE_ITEMS", 2)
    for seed in range(3):
        collection_client.enrol(str(seed), seed)
    store = api.app.state.resources.store
    store.redis.set("marker", "mine")
    for _ in range(20):
        pages = store.open_change_feed(
            collection_client.name, store.get_collection(collection_client.name).epoch
        ).read_changes()
        assert len(next(pages).examples) == 1
        pages.close()
        assert store.redis.get("marker") == b"mine"
    store.redis.delete("marker")


def test_a_write_during_a_slow_query_does_not_block_other_queries(collection_client, api):
    collection_client.enrol("a", 1)
    galleries = api.app.state.resources.galleries
    replicas = []
    for seed in range(2, 5):
        replicas.append(galleries.get_replica(collection_client.name))
        with replicas[-1]._lock:  # held as a running query holds it
            collection_client.enrol(str(seed), seed)
            assert collection_client.classify(seed)["label"] == str(seed)
    assert replicas[0] is replicas[2] is not replicas[1]  # the standby is reused, not loaded again
    assert len(collection_client.classify(1)["matches"]) == 4


def test_an_upload_does_not_reach_a_recreated_collection(collection_client, monkeypatch):
    split_into_batches = enrolment.split_into_batches

    def recreate_then_split(examples):
        collection_client.request_json("DELETE")
        collection_client.create(**PLAIN)
        return split_into_batches(examples)

    monkeypatch.setattr(enrolment, "split_into_batches", recreate_then_split)
    response = collection_client.send("POST", "/examples?label=a", content=generate_image_file(1))
    assert parse_problem(response) == (409, "conflict")
    assert collection_client.get_counts() == {}


def test_an_upload_does_not_reach_a_collection_recreated_while_its_body_arrives(
    collection_client, replica, monkeypatch
):
    is_receiving, receive_body = threading.Event(), route.receive_body
    monkeypatch.setattr(
        route, "receive_body", lambda *arguments: is_receiving.set() or receive_body(*arguments)
    )

    def generate_body():
        yield generate_image_file(1)[:100]
        assert is_receiving.wait(10)
        other_client = CollectionClient(replica, collection_client.name)
        other_client.request_json("DELETE")
        other_client.create(**PLAIN)
        yield generate_image_file(1)[100:]

    response = collection_client.send("POST", "/examples?label=a", content=generate_body())
    assert parse_problem(response) == (409, "conflict")
    assert collection_client.get_counts() == {}
