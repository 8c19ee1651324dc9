"""Retries, against the real service behind a proxy that fails as networks do."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from service.samples.objects import generate_tile
from ume_client import ApiError, Client, NotFound, Unavailable, Unreachable, UnusableInput


@pytest.fixture
def failures():
    """Failures to inject, one per request: "lose" drops the response, and an integer is a status."""
    return []


@pytest.fixture
def client(http, failures):
    class Proxy(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            failure = failures.pop(0) if failures else None
            if isinstance(failure, int):
                return self.send_error(failure)
            response = http.request(self.command, self.path, content=body, headers=self.headers.items())
            if failure != "lose":
                self.send_response(response.status_code)
                self.end_headers()
                self.wfile.write(response.content)
            return None

        do_GET = do_PUT = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        with Client(f"127.0.0.1:{proxy.server_port}", retries=2) as client:
            yield client
        proxy.shutdown()


def test_writes_whose_responses_are_lost_count_once(client, failures, collection):
    tiles = client.create_collection(collection, method="plain")
    for seed in (1, 2):
        failures.append("lose")
        tiles.enrol(generate_tile(seed), label=str(seed))
    assert tiles.info().examples == 2

    failures.append("lose")
    job = client.jobs.start("refit", collection, settings={"levels": 20})
    assert [each.id for each in client.jobs.list(collection)] == [job.id]

    failures.append("lose")
    tiles.delete()
    with pytest.raises(NotFound):
        tiles.delete()


def test_an_import_is_sent_whole_again(client, failures, collection, tmp_path):
    tiles = client.create_collection(collection, method="plain")
    tiles.enrol(generate_tile(1), label="one")
    tiles.export_to(tmp_path / "tiles.zip")
    failures.append("lose")
    assert client.collection(f"{collection}-copy").import_from(tmp_path / "tiles.zip").examples == 1


def test_overload_is_retried_and_then_raised(client, failures):
    failures += [503, 429]
    assert client.info().access == "write"
    failures += [503, 503, 503, 503]
    with pytest.raises(Unavailable):
        client.info()
    assert failures == [503]


def test_other_failures_are_not_retried(client, failures):
    failures += [500, 500]
    with pytest.raises(ApiError, match="answered 500"):
        client.info()
    assert failures == [500]


def test_a_closed_port_is_unreachable_and_no_password_is_shown():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}"
        with Client(url, retries=0) as client, pytest.raises(Unreachable) as raised:
            client.info()
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("name", ["", "..", "cards/classes"])
def test_a_name_cannot_lead_to_another_route(served, name):
    with Client(served) as client, pytest.raises(UnusableInput):
        client.collection("cards").delete_class(name)
