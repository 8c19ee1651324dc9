"""The switch of method, as the API's callers see it."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from service import enrolment
from service.collections.refit import refit_collection
from service.errors import NoObjectError, NotFoundError
from service.recognition.plain import PlainMethod, compute_image_moments
from service.settings import Settings
from service.uploads.upload import FULL_IMAGE, decode_upload
from tests.support.api import PLAIN, CollectionClient, compute_reference_mean, generate_image_file, run_api
from ume_client.schemas.settings import CollectionSettings

FINER = CollectionSettings(method="plain", levels=40)


@pytest.fixture
def store(api):
    return api.app.state.resources.store


def test_a_refit_away_and_back_restores_the_means_exactly(collection_client, store):
    (class_id,) = {collection_client.enrol("a", seed)["class_id"] for seed in range(3)}
    before = collection_client.get_mean(class_id)
    refit_collection(store, collection_client.name, CollectionSettings())
    assert (collection_client.request_json("GET")["method"], collection_client.classify(1)["label"]) == (
        "robust",
        "a",
    )
    refit_collection(store, collection_client.name, CollectionSettings(**PLAIN))
    assert np.array_equal(collection_client.get_mean(class_id), before)
    assert {store.redis.ttl(key) for key in store.redis.keys(f"*{collection_client.name}*")} == {-1}


def test_the_old_method_answers_until_the_switch_and_changes_meanwhile_count(collection_client, store):
    kept, deleted = collection_client.enrol("a", 1), collection_client.enrol("a", 2)

    def write_during_refit(done, total):
        if (
            done == total == 2
            and collection_client.get_counts() == {"a": 2}
            and not collection_client.enrol("a", 3)["duplicate"]
        ):
            collection_client.request_json("DELETE", f"/examples/{deleted['id']}")
            assert collection_client.get_mean(kept["class_id"]).shape == (20, 20)

    refit_collection(store, collection_client.name, FINER, progress=write_during_refit)
    np.testing.assert_allclose(
        collection_client.get_mean(kept["class_id"]),
        compute_reference_mean([generate_image_file(1), generate_image_file(3)], 40),
        atol=1e-9,
    )


def test_a_refit_gets_through_a_steady_stream_of_enrolments(collection_client, store):
    class_id, seeds, stop = collection_client.enrol("a", 0)["class_id"], itertools.count(1), threading.Event()

    def enrol_until_stopped():
        while not stop.is_set():
            collection_client.enrol("a", next(seeds))

    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(enrol_until_stopped) for _ in range(3)]
        try:
            for levels in (30, 35, 40):
                settings = CollectionSettings(method="plain", levels=levels)
                refit_collection(
                    store, collection_client.name, settings, progress=lambda *_: stop.wait(0.002)
                )
        finally:
            stop.set()
    assert [writer.result() for writer in writers] == [None] * 3
    np.testing.assert_allclose(
        collection_client.get_mean(class_id),
        compute_reference_mean(map(generate_image_file, range(next(seeds))), 40),
        atol=1e-9,
    )


def test_an_example_described_before_the_switch_is_stored_under_the_new_method(
    collection_client, store, monkeypatch
):
    split_into_batches = enrolment.split_into_batches

    def refit_then_split(examples):
        refit_collection(store, collection_client.name, FINER)
        return split_into_batches(examples)

    monkeypatch.setattr(enrolment, "split_into_batches", refit_then_split)
    np.testing.assert_allclose(
        collection_client.get_mean(collection_client.enrol("a", 1)["class_id"]),
        compute_reference_mean([generate_image_file(1)], 40),
        atol=1e-9,
    )


def test_a_cancelled_refit_changes_nothing(collection_client, store, monkeypatch):
    monkeypatch.setattr("service.collections.refit._EXAMPLES_PER_TRANSACTION", 1)
    collection_client.enrol("a", 1)
    collection_client.enrol("a", 2)
    with pytest.raises(ZeroDivisionError):
        refit_collection(
            store, collection_client.name, FINER, progress=lambda done, total: 1 / (total - done)
        )
    assert collection_client.request_json("GET")["levels"] == 20
    assert store.redis.keys(f"*{collection_client.name}*draft*") == []


def test_a_refit_does_not_touch_a_new_collection_of_the_same_name(collection_client, store):
    collection_client.enrol("a", 1)
    with pytest.raises(NotFoundError):
        refit_collection(
            store,
            collection_client.name,
            FINER,
            progress=lambda *_: (collection_client.request_json("DELETE"), collection_client.create()),
        )
    assert collection_client.request_json("GET")["method"] == "robust"


def test_a_later_release_derives_features_again_by_itself(dedicated_redis, monkeypatch):
    with run_api(dedicated_redis.url) as old:
        collection_client = CollectionClient(old, "cards").create(method="plain", levels=17)
        collection_client.enrol("a", 1)
        collection_client.enrol("unusable", 2)
    sources = []
    unusable = compute_image_moments(decode_upload(generate_image_file(2), FULL_IMAGE, Settings().limits))

    class Stricter(PlainMethod):
        signature = "plain-next"

        def extract_features(self, source):
            sources.append(source)
            if np.allclose(source.grey_moments, unusable):  # extraction is parallel, so not by call order
                raise NoObjectError("No object.")
            return super().extract_features(source)

    def build_next_release_method(settings):  # other tests' servers share this process, and must not see it
        return (Stricter if settings.levels == 17 else PlainMethod)(settings)

    monkeypatch.setattr("service.recognition.factory.PlainMethod", build_next_release_method)
    for _ in range(2):
        with run_api(dedicated_redis.url) as new:
            collection_client = CollectionClient(new, "cards")
            assert [match["label"] for match in collection_client.classify(1)["matches"]] == ["a"]
            assert (collection_client.get_counts(), len(sources)) == ({"a": 1, "unusable": 1}, 2)
