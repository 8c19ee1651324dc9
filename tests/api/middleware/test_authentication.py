import pytest

from tests.support.api import PLAIN, generate_image_file, parse_problem, run_api
from ume_client import Client

WRITER, READER = "write-key-0123456789", "classify-key-0123456789"
ORIGIN = "https://app.example"
OPEN = {"/healthz", "/readyz", "/v1/info"}
QUERIES = {"classify", "classify_batch", "detect", "detect_batch", "verify", "subspace", "metrics"}


def build_bearer_header(key):
    return {"authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def api_with_keys(api_redis):
    with run_api(
        api_redis, api_keys=[WRITER], classify_keys=[READER], allowed_origins=f"{ORIGIN}/"
    ) as client:
        yield client


def test_every_route_asks_for_the_right_key(api_with_keys):
    for template, operations in api_with_keys.get("/openapi.json").json()["paths"].items():
        path = template.replace("{", "").replace("}", "")
        for method, operation in operations.items():
            keys = [{}, build_bearer_header("wrong"), build_bearer_header(READER), {"x-api-key": WRITER}]
            statuses = [api_with_keys.request(method, path, headers=headers).status_code for headers in keys]
            rejections = [status if status in (401, 403) else None for status in statuses]
            for_reader = None if operation["operationId"] in QUERIES else 403
            assert rejections == ([None] * 4 if path in OPEN else [401, 401, for_reader, None]), (
                method,
                path,
            )


def test_a_key_works_under_any_host_name_and_info_says_what_it_allows(api_with_keys, collection):
    path = f"/v1/collections/{collection}"
    api_with_keys.put(
        path, json=PLAIN, headers=build_bearer_header(WRITER) | {"host": "ume.example"}
    ).raise_for_status()
    assert (
        api_with_keys.post(
            f"{path}/classify", content=generate_image_file(1), headers=build_bearer_header(READER)
        ).json()["reason"]
        == "unknown"
    )
    allowed = [
        api_with_keys.get("/v1/info", headers=build_bearer_header(key)).json()["access"]
        for key in (WRITER, READER, "x")
    ]
    assert allowed == ["write", "classify", "none"]
    assert api_with_keys.get(path).headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "rebound.example"},
        {"host": "localhost.example:8000"},
        {"host": "127.0.0.1.example"},
        {"origin": "https://page.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
    ],
)
def test_without_a_key_a_web_page_cannot_write(collection_client, headers):
    response = collection_client.send(
        "POST", "/examples?label=a", content=generate_image_file(1), headers=headers
    )
    assert parse_problem(response) == (403, "forbidden")
    assert collection_client.get_counts() == {}


@pytest.mark.parametrize("host", ["localhost:8000", "LOCALHOST", "127.0.0.1:9", "[::1]:8000"])
def test_without_a_key_the_service_s_own_pages_can(collection_client, host):
    assert (
        collection_client.send("PUT", headers={"host": host, "origin": f"http://{host}"}).status_code == 200
    )


def test_without_a_key_another_machine_is_rejected(collection_client):
    # The test's server trusts this header, and so reports that address as the client's.
    assert parse_problem(collection_client.send("GET", headers={"x-forwarded-for": "192.0.2.1"})) == (
        403,
        "forbidden",
    )


def test_an_allowed_origin_passes_the_preflight_and_can_read_errors(api_with_keys):
    preflight = {"access-control-request-method": "PUT", "access-control-request-headers": "authorization"}
    for origin, expected in [(ORIGIN, (200, ORIGIN)), ("https://other.example", (400, None))]:
        response = api_with_keys.options("/v1/collections/a", headers=preflight | {"origin": origin})
        assert (response.status_code, response.headers.get("access-control-allow-origin")) == expected
    response = api_with_keys.get("/v1/collections", headers={"origin": ORIGIN})
    assert (response.status_code, response.headers["access-control-allow-origin"]) == (401, ORIGIN)


def test_without_a_key_only_a_listed_origin_is_allowed_and_no_wildcard(api_redis):
    with run_api(api_redis, allowed_origins=f"*,{ORIGIN}") as api:
        responses = [
            api.get("/v1/collections", headers={"origin": each}) for each in (ORIGIN, "https://other.example")
        ]
    assert [response.status_code for response in responses] == [200, 403]


def test_the_client_sends_its_key_beside_credentials_in_the_url(api_with_keys):
    with Client(f"http://me:secret@127.0.0.1:{api_with_keys.base_url.port}", api_key=WRITER) as client:
        assert client.info().access == "write"
