from urllib.parse import urljoin

import pytest

PUBLIC_URL = "https://proxy.example/ume"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/docs/", "/docs"),
        ("/v1/collections//?limit=1", "/v1/collections?limit=1"),
        ("/v1/a%3Fb/", "/v1/a%3Fb"),
    ],
)
def test_a_redirect_keeps_the_scheme_and_prefix_of_a_proxy(api, path, expected):
    response = api.get(path)
    assert response.status_code == 307
    # urljoin drops empty segments, which HTTP clients keep.
    assert (
        urljoin(PUBLIC_URL + path.replace("//", "/_/"), response.headers["location"]) == PUBLIC_URL + expected
    )


def test_the_openapi_server_keeps_the_scheme_and_prefix_of_a_proxy(api):
    (server,) = api.get("/openapi.json").json()["servers"]
    assert urljoin(f"{PUBLIC_URL}/openapi.json", server["url"]) == f"{PUBLIC_URL}/"
