import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from api.metrics import get_request_histogram
from service.cancellation import cancellation_event
from service.samples.augmentation import encode_image
from service.samples.objects import generate_artwork
from service.serving.gallery_replica import GalleryReplica
from tests.support.api import PLAIN, CollectionClient, generate_image_file, parse_problem, run_api
from tests.support.image_files import build_zip
from tests.support.polling import wait_until

LIMITS = {
    "max_image_bytes": 200_000,
    "max_request_bytes": 500_000,
    "max_archive_bytes": 1000,
    "max_pixels": 20_000,
    "max_batch": 2,
    "max_zip_entries": 3,
    "max_unpacked_bytes": 300_000,
}


@pytest.fixture(scope="module")
def limited_collection(api_redis):
    with run_api(api_redis, queue=2, **LIMITS) as client:
        yield CollectionClient(client, "narrow").create(**PLAIN)


def send_headers_only(collection_client, length):
    """A connection on which a request has begun, and its body has not."""
    connection = socket.create_connection(("127.0.0.1", collection_client.client.base_url.port), timeout=30)
    path = collection_client.path
    head = f"POST {path}/classify HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
    connection.sendall(head.encode())
    return connection


@pytest.mark.parametrize(
    ("path", "body", "limit"),
    [
        ("/classify", {"content": bytes(200_001)}, "200,000"),
        ("/classify", {"content": [bytes(100_000)] * 3}, "200,000"),
        ("/classify", {"files": {"image": bytes(200_001)}}, "200,000"),
        ("/classify", {"content": encode_image(generate_artwork(1), ".jpg")}, "20,000"),
        ("/classify/batch", {"files": [("images", b"x")] * 3}, "2"),
        ("/classify/batch", {"files": [("images", b"x")] * 30}, "2"),
        ("/classify/batch", {"json": {"images": ["eA=="] * 3}}, "2"),
        ("/classify/batch", {"json": {"images": [""] * 100_000}}, "2"),
        ("/examples?label=a", {"content": bytes(500_001)}, "500,000"),
        ("/examples?label=a", {"content": bytes(400_000)}, "200,000"),
        ("/examples", {"content": build_zip({f"{name}.png": b"x" for name in "abcd"})}, "3"),
        ("/examples", {"content": build_zip({"a.png": bytes(300_001)})}, "300,000"),
        ("/examples", {"files": [("images", build_zip({"a.png": b"x", "b.png": b"x"}))] * 2}, "3"),
        ("/examples", {"files": [("images", build_zip({"a.png": bytes(150_001)}))] * 2}, "300,000"),
        ("/import", {"content": bytes(1001)}, "1,000"),
    ],
    ids=range(15),
)
def test_past_a_limit_the_rejection_states_it(limited_collection, path, body, limit):
    response = limited_collection.send("POST", path, **body)
    assert parse_problem(response) == (413, "too_large")
    assert f" {limit}" in response.json()["detail"]
    assert limited_collection.get_counts() == {}


def test_the_limits_are_published_and_json_has_one_too(limited_collection):
    assert limited_collection.client.get("/v1/info").json()["limits"].items() >= LIMITS.items()
    assert parse_problem(limited_collection.send("PUT", content=b" " * (2 << 20))) == (413, "too_large")


def test_a_declared_length_is_rejected_before_the_body_is_sent(limited_collection):
    with send_headers_only(limited_collection, 10**12) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_stalled_upload_times_out(limited_collection, monkeypatch):
    monkeypatch.setattr("api.uploads.body.READ_TIMEOUT_SECONDS", 0.05)
    with send_headers_only(limited_collection, 100) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


def test_stalled_uploads_hold_no_slot_and_bounded_memory(limited_collection, monkeypatch):
    spool_files, create_file, file = [], tempfile.TemporaryFile, generate_image_file(1)
    monkeypatch.setattr("api.uploads.body.MAX_INCOMPLETE_BYTES", 2500)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: spool_files.append(1) or create_file())
    with ExitStack() as stack:
        connections = [
            stack.enter_context(send_headers_only(limited_collection, len(file))) for _ in range(5)
        ]
        for connection in connections:
            connection.sendall(file[:1000])
        wait_until(lambda: len(spool_files) == 3, timeout=10)
        assert limited_collection.classify(1)["reason"] == "unknown"
        for connection in connections:
            connection.sendall(file[1000:])
            assert connection.recv(100).startswith(b"HTTP/1.1 200")


def test_a_batch_stops_when_its_client_disconnects(limited_collection, monkeypatch):
    classify, cancellations = GalleryReplica.classify, []
    counter = get_request_histogram("POST", "/v1/collections/{name}/classify/batch", 499)

    def classify_after_disconnection(*arguments):
        connection.close()
        cancellations.append(cancellation_event.get().wait(10))
        return classify(*arguments)

    monkeypatch.setattr(GalleryReplica, "classify", classify_after_disconnection)
    # The padding exceeds the size at which uvicorn pauses reading.
    request = httpx.Request("POST", "/", files=[("images", generate_image_file(1) + bytes(40_000))] * 2)
    with socket.create_connection(("127.0.0.1", limited_collection.client.base_url.port)) as connection:
        headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        head = f"POST {limited_collection.path}/classify/batch HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n"
        connection.sendall(head.encode() + request.read())
        wait_until(
            lambda: any(
                sample.name.endswith("_count") and sample.value for sample in counter.collect()[0].samples
            ),
            timeout=20,
        )
    assert cancellations == [True]


def test_a_full_queue_sheds_queries_and_nothing_else(limited_collection, monkeypatch):
    classify, running, release = GalleryReplica.classify, [], threading.Event()

    def classify_after_release(*arguments):
        running.append(True)
        release.wait(30)
        return classify(*arguments)

    monkeypatch.setattr(GalleryReplica, "classify", classify_after_release)
    with ThreadPoolExecutor(2) as pool:
        pending = [pool.submit(limited_collection.classify, 1) for _ in range(2)]
        wait_until(lambda: len(running) == 2)
        rejected = limited_collection.send("POST", "/classify", content=generate_image_file(1))
        healthy = limited_collection.client.get("/healthz")
        enrolled = limited_collection.enrol("a", 1)
        release.set()
    assert (parse_problem(rejected), rejected.headers["retry-after"]) == ((503, "overloaded"), "1")
    assert healthy.json() == {"status": "ok"}
    assert [each.result()["label"] for each in pending] == ["a", "a"]
    limited_collection.request_json("DELETE", f"/examples/{enrolled['id']}")
