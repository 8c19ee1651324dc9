"""Class metadata, filters and label search."""

import json

import pytest

from service.collections.refit import refit_collection
from tests.support.api import CollectionClient, generate_image_file, parse_problem
from ume_client.schemas.common import MAX_METADATA_BYTES
from ume_client.schemas.settings import CollectionSettings

CATALOGUE = {
    "Rubis": {"set": "alpha", "year": 1993, "foil": True, "tags": ["red", 7], "url": "a:b"},
    "RÜBE": {"set": "beta", "year": "1993", "foil": 1, "note": None, "name": "é"},
    "Søren": {"set": "gamma", "year": 1994.5, "nested": {"set": "alpha"}},
    "bare": {},
}


def enrol(client, label, seed, metadata):
    parameters = {"label": label, "metadata": json.dumps(metadata)}
    return client.request_json("POST", "/examples", params=parameters, content=generate_image_file(seed))[
        "examples"
    ][0]


def get_metadata(client, query=""):
    return {
        each["label"]: each["metadata"] for each in client.request_json("GET", f"/classes?{query}")["classes"]
    }


def classify(client, seed, query):
    return client.request_json("POST", f"/classify?{query}", content=generate_image_file(seed))


def enrol_catalogue(client):
    return [enrol(client, label, seed, CATALOGUE[label])["class_id"] for seed, label in enumerate(CATALOGUE)]


def test_enrolment_replaces_metadata_only_if_it_has_some(collection_client):
    first = enrol(collection_client, "a", 1, {"foil": 1, "sku": "<b>"})
    enrol(collection_client, "a", 1, {"foil": 1})
    again = enrol(collection_client, "a", 1, {"foil": True})
    assert (again["id"], again["duplicate"]) == (first["id"], True)
    collection_client.enrol("a", 1)
    assert collection_client.classify(1)["matches"][0]["metadata"]["foil"] is True
    files = [("images", (".DS_Store", b"x"))]
    files += [("images", (f"{label}.png", generate_image_file(seed))) for seed, label in enumerate("bc", 2)]
    collection_client.request_json("POST", "/examples", files=files, data={"metadata": ["", '{"n": 2}', ""]})
    assert get_metadata(collection_client) == {"a": {"foil": True}, "b": {"n": 2}, "c": {}}


def test_invalid_metadata_changes_nothing(collection_client):
    path = "/classes/" + enrol(collection_client, "a", 1, {"n": 1})["class_id"]
    for text, status in [
        ("[1]", 422),
        ("{", 422),
        ('{"n": NaN}', 422),
        ('{"n": 1e999}', 422),
        ('{"n": "\\ud800"}', 422),
        ('{"n":' * 17 + "1" + "}" * 17, 422),
        (json.dumps({"n": "x" * MAX_METADATA_BYTES}), 413),
    ]:
        patched = collection_client.send("PATCH", path, content=f'{{"label": "b", "metadata": {text}}}')
        enrolled = collection_client.send(
            "POST", "/examples?label=c", files={"image": generate_image_file(2)}, data={"metadata": text}
        )
        assert (parse_problem(patched)[0], parse_problem(enrolled)[0]) == (status, status), text
    assert parse_problem(collection_client.send("PATCH", path, json={}))[0] == 422
    assert get_metadata(collection_client) == {"a": {"n": 1}}


def test_metadata_survives_export_import_refit_and_merge(collection_client, api):
    class_ids = enrol_catalogue(collection_client)
    collection_client.enrol("Rubis", 9)
    copy = CollectionClient(api, collection_client.name + "-copy")
    archive = collection_client.send("GET", "/export").content
    assert [copy.send("POST", "/import", content=archive).status_code for _ in range(2)] == [201, 200]
    refit_collection(api.app.state.resources.store, copy.name, CollectionSettings(method="plain", levels=9))
    assert get_metadata(copy) == CATALOGUE
    merged = copy.request_json("PATCH", f"/classes/{class_ids[1]}", json={"label": "Rubis", "merge": True})
    assert merged["metadata"] == get_metadata(copy)["Rubis"] == CATALOGUE["RÜBE"] | CATALOGUE["Rubis"]


def test_filters_and_searches_select_classes(collection_client):
    enrol_catalogue(collection_client)
    for query, expected in {
        "filter=set:alpha": {"Rubis"},
        "filter=set:Alpha": set(),
        "filter=set:alpha&filter=set:beta": {"Rubis", "RÜBE"},
        "filter=set:alpha&filter=set:beta&filter=foil:true": {"Rubis"},
        "filter=foil:1": {"RÜBE"},
        "filter=year:1993": {"Rubis", "RÜBE"},
        "filter=year:1993.0&filter=year:1994.50": {"Rubis", "Søren"},
        "filter=tags:7&filter=url:a:b": {"Rubis"},
        "filter=note:null&filter=name:e\u0301": {"RÜBE"},
        "search=rub": {"Rubis", "RÜBE"},
        "search=SÓR": {"Søren"},
        "search=rub&filter=set:beta": {"RÜBE"},
        "search=rub&label=Rubis": {"Rubis"},
    }.items():
        assert set(get_metadata(collection_client, query)) == expected, query
    for query in ("search=rub", "filter=year:1993"):
        first = collection_client.request_json("GET", f"/classes?{query}&limit=1")
        last = collection_client.request_json("GET", f"/classes?{query}&limit=1&cursor={first['next']}")
        assert [page["classes"][0]["label"] for page in (first, last)] == ["Rubis", "RÜBE"]
        assert (last["total"], last["next"]) == (2, None)
    assert parse_problem(collection_client.send("GET", "/classes?filter=set"))[0] == 422
    assert parse_problem(collection_client.send("POST", "/classify?filter=:a", content=b"x"))[0] == 422


@pytest.mark.parametrize("method", ["plain", "robust"])
def test_a_filter_narrows_queries_and_follows_edits_on_every_replica(api, replica, collection, method):
    writer, reader = (
        CollectionClient(api, collection).create(method=method),
        CollectionClient(replica, collection),
    )
    class_ids = enrol_catalogue(writer)
    assert classify(reader, 0, "filter=set:alpha&filter=set:beta")["label"] == "Rubis"
    rejected = classify(reader, 0, "filter=set:beta")
    assert rejected["label"] is None
    assert {match["label"] for match in rejected["matches"]} <= {"RÜBE"}
    assert classify(reader, 0, "filter=set:none")["matches"] == []
    assert set(get_metadata(reader, "search=rub")) == {"Rubis", "RÜBE"}
    writer.request_json(
        "PATCH", f"/classes/{class_ids[0]}", json={"label": "ruby", "metadata": {"set": "beta"}}
    )
    writer.request_json("DELETE", f"/classes/{class_ids[1]}")
    assert classify(reader, 0, "filter=set:beta")["label"] == "ruby"
    assert (
        get_metadata(reader, "search=rub")
        == get_metadata(reader, "filter=set:beta")
        == {"ruby": {"set": "beta"}}
    )
