import io
import unicodedata

import numpy as np
import pytest
from PIL import Image

from service.samples.objects import generate_tile
from service.store import records
from tests.support.api import compute_reference_mean, generate_image_file, parse_problem
from tests.support.image_files import build_zip


def test_the_mean_follows_every_enrolment_and_deletion(collection_client):
    examples = {}
    for seed in range(8):
        examples[seed] = collection_client.enrol("a", seed)
        class_id = examples[seed]["class_id"]
        np.testing.assert_allclose(
            collection_client.get_mean(class_id),
            compute_reference_mean(map(generate_image_file, examples)),
            atol=1e-9,
        )
    for seed in range(7):
        collection_client.request_json("DELETE", f"/examples/{examples.pop(seed)['id']}")
        np.testing.assert_allclose(
            collection_client.get_mean(class_id),
            compute_reference_mean(map(generate_image_file, examples)),
            atol=1e-9,
        )
    collection_client.request_json("DELETE", f"/examples/{examples[7]['id']}")
    assert collection_client.get_counts() == {}
    assert collection_client.classify(7)["matches"] == []


def test_a_repeat_counts_once_but_another_label_or_region_is_another_example(collection_client):
    first = collection_client.enrol("a", 1)
    assert collection_client.enrol("a", 1) == first | {"duplicate": True}
    collection_client.enrol("b", 1)
    collection_client.request_json(
        "POST", "/examples?label=a&box=0,0,100,100", content=generate_image_file(1)
    )
    twice = collection_client.request_json(
        "POST", "/examples?label=c", files=[("images", generate_image_file(2))] * 2
    )["examples"]
    assert [each["duplicate"] for each in twice] == [False, True]
    assert collection_client.get_counts() == {"a": 2, "b": 1, "c": 1}


@pytest.mark.parametrize(
    "label", ["a/b [c] {d} * : % &=+#?", "🂽 queen", "<img onerror=x>", "=1+1", "$x^$", "-"]
)
def test_a_label_is_free_text_on_every_route(collection_client, label):
    example = collection_client.enrol(label, 1)
    assert (
        collection_client.classify(1)["label"]
        == collection_client.request_json("GET", f"/examples/{example['id']}")["label"]
        == label
    )
    (found,) = collection_client.request_json("GET", "/classes", params={"label": label})["classes"]
    collection_client.request_json("DELETE", f"/classes/{found['id']}")
    assert collection_client.request_json("GET", "/examples")["examples"] == []


def test_spellings_of_a_label_are_one_class(collection_client):
    for seed, label in enumerate(
        ["café", unicodedata.normalize("NFD", "café"), " café\r\n", "\ufeffcafé\xa0"]
    ):
        collection_client.enrol(label, seed)
    assert collection_client.get_counts() == {"café": 4}


@pytest.mark.parametrize(
    "query", ["", "label=", "label=%20", "label=a%00b", "label=caf%E9", "label=" + "x" * 257, "lable=a"]
)
def test_a_bad_label_stores_nothing(collection_client, query):
    assert parse_problem(
        collection_client.send("POST", f"/examples?{query}", content=generate_image_file(1))
    ) == (422, "invalid_input")
    assert collection_client.get_counts() == {}


def test_labels_come_from_fields_or_file_names(collection_client):
    files = [
        ("images", ("cat__1.png", generate_image_file(1))),
        ("images", ("chien é.png", generate_image_file(2))),
    ]
    assert [
        each["label"] for each in collection_client.request_json("POST", "/examples", files=files)["examples"]
    ] == [
        "cat",
        "chien é",
    ]
    response = collection_client.request_json("POST", "/examples", files=files, data={"label": ["x", "y"]})
    assert [(each["label"], each["filename"]) for each in response["examples"]] == [
        ("x", "cat__1.png"),
        ("y", "chien é.png"),
    ]


@pytest.mark.parametrize(
    "parameters",
    [
        "filename=\"=?utf-8?B?Y8WTdXIucG5n?=\"; filename*=utf-8''c%C5%93ur.png",  # as .NET sends it
        "filename*=UTF-8'fr'c%C5%93ur.png",
    ],
)
def test_an_extended_filename_gives_the_label(collection_client, parameters):
    head = f"--x\r\nContent-Disposition: form-data; name=images; {parameters}\r\n\r\n".encode()
    (example,) = collection_client.request_json(
        "POST",
        "/examples",
        content=head + generate_image_file(1) + b"\r\n--x--\r\n",
        headers={"content-type": 'multipart/form-data; boundary="x"'},
    )["examples"]
    assert (example["label"], example["filename"]) == ("cœur", "cœur.png")


@pytest.mark.parametrize("as_part", [False, True])
def test_one_bad_image_rejects_a_zip_unless_it_may_be_skipped(collection_client, as_part):
    files = {
        "a/1.png": generate_image_file(1),
        "a/2.png": generate_image_file(2)[:300],
        "b/1.png": generate_image_file(3),
        "b/film.mp4": b"film",
    }
    body = {"files": {"images": ("set.zip", build_zip(files))}} if as_part else {"content": build_zip(files)}
    rejected = collection_client.send("POST", "/examples", **body)
    assert parse_problem(rejected) == (422, "invalid_input")
    assert rejected.json()["detail"].startswith("a/2.png: ")
    assert collection_client.get_counts() == {}
    skipped = collection_client.request_json("POST", "/examples?skip_invalid=true", **body)["skipped"]
    assert [(each["filename"], each["error"] and each["error"]["status"]) for each in skipped] == [
        ("a/2.png", 422),
        ("b/film.mp4", None),
    ]
    assert collection_client.get_counts() == {"a": 1, "b": 1}


def test_a_zip_of_many_writes_is_listed_in_pages(collection_client, monkeypatch):
    monkeypatch.setattr("service.collections.batch_writer._EXAMPLES_PER_BATCH", 4)
    monkeypatch.setattr("service.collections.batch_writer._MAX_SPOOL_MEMORY_BYTES", 1000)
    files = {f"c{seed % 3}/{seed}.png": generate_image_file(seed) for seed in range(14)}
    enrolled = collection_client.request_json("POST", "/examples", content=build_zip(files))["examples"]
    assert [each["filename"] for each in enrolled] == list(files)
    class_id = enrolled[1]["class_id"]
    first = collection_client.request_json("GET", "/examples", params={"class_id": class_id, "limit": 3})
    rest = collection_client.request_json(
        "GET", "/examples", params={"class_id": class_id, "limit": 3, "cursor": first["next"]}
    )
    assert [each["id"] for each in first["examples"] + rest["examples"]] == [
        each["id"] for each in enrolled[1::3]
    ]
    assert (rest["total"], rest["next"]) == (5, None)
    np.testing.assert_allclose(
        collection_client.get_mean(class_id),
        compute_reference_mean(map(generate_image_file, range(1, 14, 3))),
        atol=1e-9,
    )


def test_examples_are_listed_by_label_in_either_spelling(collection_client):
    expected, other = collection_client.enrol("café", 1), collection_client.enrol("tea", 2)

    def list_ids(**params):
        return [
            each["id"]
            for each in collection_client.request_json("GET", "/examples", params=params)["examples"]
        ]

    assert list_ids(label="cafe\u0301") == [expected["id"]]
    assert list_ids(label="milk") == list_ids(label="café", class_id=other["class_id"]) == []


def test_enrolment_warns_of_a_class_that_cannot_be_told_apart(robust):
    robust.enrol("original", 1)
    assert (
        robust.request_json("POST", "/examples?label=other", content=generate_image_file(2))["warnings"] == []
    )
    (warning,) = robust.request_json("POST", "/examples?label=copy", content=generate_image_file(1))[
        "warnings"
    ]
    assert (warning["label"], warning["lookalikes"]) == ("copy", ["original"])
    assert robust.classify(1)["reason"] == "ambiguous"


def test_an_example_s_image_is_served_until_it_is_deleted(collection_client):
    path = f"/examples/{collection_client.enrol('a', 1)['id']}"
    stored = np.asarray(Image.open(io.BytesIO(collection_client.send("GET", f"{path}/image").content)), float)
    assert np.abs(stored - generate_tile(1)).mean() < 3
    assert Image.open(io.BytesIO(collection_client.send("GET", f"{path}/image?size=32").content)).size == (
        32,
        32,
    )
    collection_client.request_json("DELETE", path)
    for method, suffix in [("GET", ""), ("GET", "/image"), ("DELETE", "")]:
        assert parse_problem(collection_client.send(method, path + suffix)) == (404, "not_found")


def test_the_first_query_for_a_new_example_need_not_fetch_its_pixels(robust, monkeypatch):
    fetched, unpack = [], records.unpack_image
    monkeypatch.setattr(records, "unpack_image", lambda data: fetched.append(data) or unpack(data))
    monkeypatch.setattr("service.recognition.robust.registration.template_store.CACHE_CAPACITY", 10**6)
    files = [("images", (f"{seed}.png", generate_image_file(seed))) for seed in (1, 2)]
    robust.request_json("POST", "/examples?label=a", files=files)
    assert fetched
    fetched.clear()
    assert robust.classify(2)["label"] == "a"
    assert not fetched
