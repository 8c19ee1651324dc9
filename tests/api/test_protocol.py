import json
import socket
from http.client import HTTPResponse

import pytest

from tests.support.api import generate_image_file


@pytest.fixture
def connection(api):
    with socket.create_connection((api.base_url.host, api.base_url.port)) as opened:
        yield opened


def send_raw_request(connection, target, *chunks):
    length = sum(map(len, chunks))
    connection.sendall(
        f"POST {target} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()
    )
    for chunk in chunks:
        connection.sendall(chunk)
    with HTTPResponse(connection) as response:
        response.begin()
        return response.getheader("content-type"), json.load(response)


def test_a_label_may_be_typed_into_the_url_unescaped(collection_client, connection):
    file = generate_image_file(1)
    for label in ("café", "猫🐈"):
        _, response = send_raw_request(
            connection, f"{collection_client.path}/examples?label={label}", file[:100], file[100:]
        )
        assert response["examples"][0]["label"] == label


def test_a_request_that_is_not_http_gets_a_problem_document(collection_client, connection):
    kind, response = send_raw_request(connection, f"{collection_client.path}/examples?label=two words")
    assert (kind, response["status"]) == ("application/problem+json", 400)
    assert "percent-encode" in response["detail"]


H2C_HEADERS = (
    "Host: localhost\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk"
)


@pytest.mark.parametrize("is_chunked", [False, True])
def test_an_h2c_upgrade_is_declined_and_its_body_is_read(collection_client, connection, is_chunked):
    for levels in (7, 8):  # the connection stays usable
        body = json.dumps({"levels": levels})
        framing = f"Content-Length: {len(body)}"
        if is_chunked:
            framing, body = "Transfer-Encoding: chunked", f"{len(body):x}\r\n{body}\r\n0\r\n\r\n"
        connection.sendall(
            f"PUT {collection_client.path} HTTP/1.1\r\n{H2C_HEADERS}\r\n{framing}\r\n\r\n{body[:5]}".encode()
        )
        connection.sendall(body[5:].encode())
        with HTTPResponse(connection) as response:
            response.begin()
            assert json.load(response)["levels"] == levels


def test_connect_is_a_bad_request(connection):
    connection.sendall(b"CONNECT / HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert connection.recv(100).startswith(b"HTTP/1.1 400")
