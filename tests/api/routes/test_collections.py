import pytest

from tests.support.api import CollectionClient, generate_image_file, parse_problem


def test_put_creates_then_keeps_what_is_left_out(api, collection):
    collection_client = CollectionClient(api, collection)
    assert collection_client.send("PUT", json={"method": "plain", "levels": 30}).status_code == 201
    again = collection_client.send("PUT", json={"classifier": "nearest"})
    assert again.status_code == 200
    assert again.json().items() >= {"method": "plain", "levels": 30, "classifier": "nearest"}.items()
    assert (
        collection_client.request_json("PUT", json={})
        == collection_client.request_json("PUT")
        == collection_client.request_json("GET")
        == again.json()
    )


def test_settings_are_json_under_curl_s_default_content_type(api, collection):
    headers = {"content-type": "application/x-www-form-urlencoded"}
    assert (
        CollectionClient(api, collection).request_json("PUT", content='{"levels": 9}', headers=headers)[
            "levels"
        ]
        == 9
    )


@pytest.mark.parametrize("change", [{"method": "robust"}, {"levels": 21}])
def test_the_description_of_examples_changes_only_while_there_are_none(collection_client, change):
    example = collection_client.enrol("a", 1)
    rejected = collection_client.send("PUT", json=change)
    assert parse_problem(rejected) == (409, "conflict")
    assert "refit" in rejected.json()["detail"]
    collection_client.request_json("DELETE", f"/examples/{example['id']}")
    assert collection_client.request_json("PUT", json=change).items() >= change.items()
    collection_client.enrol("a", 1)
    assert collection_client.classify(1)["label"] == "a"


def test_the_scene_search_goes_off_at_once_and_on_only_by_refit(robust):
    robust.enrol("a", 1)
    robust.create(scene_search=False, allow_mirror=True)
    robust.enrol("b", 2)
    assert [robust.classify(seed)["label"] for seed in (1, 2)] == ["a", "b"]
    assert parse_problem(robust.send("PUT", json={"scene_search": True})) == (409, "conflict")


def test_a_limit_applies_to_the_next_query_and_null_lifts_it(robust):
    robust.enrol("a", 1)
    assert robust.create(min_scale=2).classify(1)["reason"] == "out_of_range"
    assert robust.create(min_scale=None).classify(1)["label"] == "a"


@pytest.mark.parametrize(
    "body",
    [
        '{"method": "embedded"}',
        '{"level": 3}',
        '{"min_scale": 2, "max_scale": 1}',
        '{"min_scale": NaN}',
        "{",
        "[]",
    ],
)
def test_bad_settings_create_nothing(api, collection, body):
    collection_client = CollectionClient(api, collection)
    assert parse_problem(collection_client.send("PUT", content=body)) == (422, "invalid_input")
    assert parse_problem(collection_client.send("GET")) == (404, "not_found")


@pytest.mark.parametrize("name", ["a%20b", "%7Bx%7D", "-a", "a" * 65, "a%0A"])
def test_a_bad_name_is_rejected(api, name):
    assert parse_problem(CollectionClient(api, name).send("PUT")) == (422, "invalid_input")
    assert parse_problem(
        CollectionClient(api, name).send("POST", "/classify", content=generate_image_file(1))
    ) == (422, "invalid_input")


def test_a_json_syntax_error_and_a_bad_name_are_explained(api, collection):
    detail = CollectionClient(api, collection).send("PUT", content="{method: plain}").json()["detail"]
    assert "not valid JSON: Expecting property name enclosed in double quotes at character 2" in detail
    assert "1 to 64 letters" in CollectionClient(api, "-a").send("PUT").json()["detail"]


def test_collections_come_in_pages(api, collection):
    names = [CollectionClient(api, f"{collection}-{letter}").create().name for letter in "abc"]
    seen, cursor = [], ""
    while cursor is not None:
        page = api.get("/v1/collections", params={"limit": 20, "cursor": cursor}).json()
        seen, cursor = seen + [each["name"] for each in page["collections"]], page["next"]
    assert [name for name in seen if name.startswith(collection)] == names
    assert len(seen) == page["total"]


def test_a_deleted_collection_leaves_no_key_and_its_name_starts_empty(collection_client, replica):
    other = CollectionClient(replica, collection_client.name)
    collection_client.enrol("a", 1)
    assert other.classify(1)["label"] == "a"
    collection_client.request_json("DELETE")
    assert collection_client.client.app.state.resources.store.redis.keys(f"*{collection_client.name}*") == []
    assert parse_problem(collection_client.send("DELETE")) == (404, "not_found")
    collection_client.create()
    assert other.classify(1) == {
        "label": None,
        "reason": "unknown",
        "matches": [],
        "width": 128,
        "height": 128,
        "hints": [],
    }
