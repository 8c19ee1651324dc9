import json
from concurrent.futures import ThreadPoolExecutor

import httpx
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.common.server import run_server
from tests.support.api import PLAIN, CollectionClient, generate_image_file, parse_problem, run_api
from tests.support.polling import wait_until

KEY = "secret-key-0123456789"


def read_log_lines(capsys):
    return [json.loads(line) for line in capsys.readouterr().err.splitlines()]


def test_a_request_is_logged_under_its_id_without_secrets(tmp_path, capsys):
    url = f"unix://:redis-password@{tmp_path}/absent.sock"
    with run_api(url, api_keys=[KEY], log_level="info") as api:
        response = api.get(
            "/v1/collections?cursor=abcd", headers={"x-api-key": KEY, "x-request-id": "mine-1"}
        )
        generated_id = api.get("/healthz", headers={"x-request-id": "no spaces"}).headers["x-request-id"]
    logged = [line for line in read_log_lines(capsys) if line["logger"] != "httpx"]
    (line,) = [line for line in logged if line["message"] == "request"]
    assert line.items() >= {"request_id": "mine-1", "path": "/v1/collections", "status": 503}.items()
    assert (response.headers["x-request-id"], len(generated_id)) == ("mine-1", 16)
    assert not any(secret in f"{logged}{response.text}" for secret in (KEY, "redis-password", "abcd"))


def test_a_bug_is_a_problem_document_that_points_to_the_log(collection_client, monkeypatch, capsys):
    monkeypatch.setattr("service.serving.gallery_replica.GalleryReplica.classify", lambda *_: 1 / 0)
    response = collection_client.send("POST", "/classify", content=generate_image_file(1))
    assert parse_problem(response) == (500, "internal_error")
    (line,) = [line for line in read_log_lines(capsys) if line["level"] == "error"]
    assert line["request_id"] in response.json()["detail"]
    assert "ZeroDivisionError" in line["traceback"]


def test_unknown_routes_and_methods_are_problem_documents(api):
    assert parse_problem(api.get("/v2")) == (404, "not_found")
    assert parse_problem(api.get("/v1/verify")) == (405, "method_not_allowed")
    assert api.patch("/v1/collections/a").headers["allow"] == "DELETE, GET, PUT"


def test_processes_add_up_their_metrics_and_log_only_json(tmp_path):
    with run_server(tmp_path, "--processes", "2", "--workers", "0") as server:
        limits = httpx.Limits(max_keepalive_connections=0)
        with httpx.Client(base_url=server.url, limits=limits, timeout=60, trust_env=False) as client:
            collection_client = CollectionClient(client, "counted").create(**PLAIN)
            collection_client.enrol("a", 1)
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(collection_client.classify, [1] * 40 + [2] * 20))
            # OpenCV reports a truncated PGM on stderr.
            collection_client.send("POST", "/classify", content=b"P5 64 64 255\n" + bytes(99))
            wait_until(lambda: "imdecode" in (tmp_path / "serve.log").read_text())
            families = text_string_to_metric_families(client.get("/metrics").text)
    values = {
        (each.name, *sorted(each.labels.values())): each.value
        for family in families
        for each in family.samples
    }
    assert values["ume_request_seconds_count", "/v1/collections/{name}/classify", "200", "POST"] == 60
    assert values["ume_request_seconds_count", "/v1/collections/{name}", "201", "PUT"] == 1
    assert (values["ume_verdicts_total", "accepted"], values["ume_verdicts_total", "unknown"]) == (40, 20)
    assert values["ume_examples",] == values["ume_redis_up",] == 1
    (library_line,) = [
        line for line in (tmp_path / "serve.log").read_text().splitlines() if "imdecode" in line
    ]
    assert json.loads(library_line)["logger"] == "libraries"
