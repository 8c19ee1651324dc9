import base64
import io

import numpy as np
import pytest
from PIL import Image

from service.numeric.geometry import transform_points
from service.samples.augmentation import encode_image, get_corners, render_scene, render_view
from service.samples.objects import generate_artwork, generate_background
from tests.support.api import generate_image_file, parse_problem

TEXT = base64.b64encode(generate_image_file(1)).decode()
REQUEST_ENCODINGS = {
    "bare": {"content": generate_image_file(1)},
    "curl": {
        "content": generate_image_file(1),
        "headers": {"content-type": "application/x-www-form-urlencoded"},
    },
    "called JSON": {"content": generate_image_file(1), "headers": {"content-type": "application/json"}},
    "called multipart": {
        "content": generate_image_file(1),
        "headers": {"content-type": "multipart/form-data; boundary=x"},
    },
    "multipart": {"files": {"file": ("a.jpg", generate_image_file(1), "text/plain")}},
    "part without a name": {"files": {"image": (None, generate_image_file(1))}},
    "form with no mask chosen": {"files": {"image": generate_image_file(1)}, "data": {"mask": ""}},
    "base64": {"json": {"image": TEXT}},
    "data URL": {"json": {"image": f"data:image/png;base64,{TEXT}"}},
    "wrapped base64": {"json": {"image": base64.encodebytes(generate_image_file(1)).decode()}},
    "URL-safe base64": {
        "json": {"image": base64.urlsafe_b64encode(generate_image_file(1)).decode().rstrip("=")}
    },
    "JSON by curl": {"content": f' {{"image": "{TEXT}"}}'},
}


@pytest.mark.parametrize("encoding", REQUEST_ENCODINGS)
def test_an_image_may_be_sent_in_any_encoding(collection_client, encoding):
    assert (
        collection_client.request_json("POST", "/examples?label=a", **REQUEST_ENCODINGS[encoding])[
            "examples"
        ][0]["label"]
        == "a"
    )
    assert collection_client.enrol("a", 1)["duplicate"]
    assert collection_client.request_json(
        "POST", "/classify", **REQUEST_ENCODINGS[encoding]
    ) == collection_client.classify(1)


def test_a_chunked_upload_larger_than_the_buffer_is_read(collection_client):
    collection_client.enrol("a", 1)
    assert (
        collection_client.request_json(
            "POST", "/classify", content=iter([generate_image_file(1), bytes(2 << 20)])
        )["label"]
        == "a"
    )


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"json": {"image": "https://example.invalid/a.png"}}, "never opens"),
        ({"json": {"picture": TEXT}}, "picture"),
        ({"json": {}}, "no image"),
        ({"json": {"image": "é"}}, "base64"),
        ({"content": '{"image": '}, "JSON"),
        ({"files": [("images", generate_image_file(1))] * 2}, "batch"),
        ({"files": {"image": generate_image_file(1)}, "data": {"limit": "1"}}, "query"),
        (
            {"content": "--x\r\n\r\nabc", "headers": {"content-type": "multipart/form-data; boundary=x"}},
            "truncated",
        ),
        ({"content": "--x\r\n\r\nabc", "headers": {"content-type": "multipart/form-data"}}, "boundary"),
        ({"content": generate_image_file(1), "params": {"limit": 0}}, "limit"),
        ({"content": generate_image_file(1), "params": {"box": "1,2,3"}}, "box"),
        ({"content": generate_image_file(1), "params": {"box": "a,b,c,d"}}, "box"),
        ({"content": generate_image_file(1), "params": {"box": "500,500,9,9"}}, "at most 4 pixels"),
        ({"content": generate_image_file(1), "params": {"polygon": "0,0,9,0,9,9,4"}}, "polygon"),
    ],
)
def test_a_bad_query_is_told_its_cause(collection_client, request_, cause):
    response = collection_client.send("POST", "/classify", **request_)
    assert parse_problem(response) == (422, "invalid_input")
    assert cause in response.json()["detail"]


def test_a_deformed_query_gets_its_label_and_position(robust, rng):
    for seed in range(3):
        robust.request_json("POST", f"/examples?label={seed}", content=encode_image(generate_artwork(seed)))
    query = render_view(generate_artwork(1), rng, sigma=0.1)
    response = robust.request_json("POST", "/classify?limit=2", content=encode_image(query.pixels))
    assert (response["label"], len(response["matches"])) == ("1", 2)
    points = [[0, 0], [399, 299]]
    found = transform_points(np.array(response["matches"][0]["transform"]), points)
    np.testing.assert_allclose(found, transform_points(query.transform, points), atol=4)


def test_a_batch_keeps_its_order_around_a_bad_image(collection_client):
    collection_client.enrol("a", 1)
    collection_client.enrol("b", 2)
    files = [
        ("images", (name, file))
        for name, file in [("2", generate_image_file(2)), ("x", b"text"), ("1", generate_image_file(1))]
    ]
    second, bad, first = collection_client.request_json("POST", "/classify/batch", files=files)["results"]
    assert (second["result"], first["result"]) == (
        collection_client.classify(2),
        collection_client.classify(1),
    )
    assert (bad["filename"], bad["result"], bad["error"]["code"]) == ("x", None, "unsupported_format")


def test_detect_lists_or_draws_every_object(robust, rng):
    for seed in range(2):
        robust.request_json("POST", f"/examples?label={seed}", content=encode_image(generate_artwork(seed)))
    pixels, _ = render_scene(
        [generate_artwork(0), generate_artwork(1), generate_artwork(0)],
        generate_background(1, (900, 700)),
        rng,
    )
    found = robust.request_json("POST", "/detect", content=encode_image(pixels))["objects"]
    assert sorted(each["label"] for each in found) == ["0", "0", "1"]
    drawn = robust.send("POST", "/detect?annotate=true", content=encode_image(pixels))
    change = np.abs(np.asarray(Image.open(io.BytesIO(drawn.content)), float) - pixels).max(axis=2)
    assert drawn.headers["content-type"] == "image/jpeg"
    assert np.median(change) < 8
    for x, y in np.rint([corner for each in found for corner in each["outline"]]).astype(int):
        assert change[max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4].max() > 40


@pytest.mark.parametrize("kind", ["box", "polygon", "mask", "JSON box"])
def test_a_region_picks_the_object_at_enrolment_and_at_query_time(robust, kind):
    pair = encode_image(np.hstack([generate_artwork(1), generate_artwork(2)]))
    mask = np.zeros((300, 800), np.uint8)
    mask[:, 400:] = 255
    right_half = {
        "box": {"content": pair, "params": {"box": "400,0,400,300"}},
        "polygon": {"content": pair, "params": {"polygon": "400,0,799,0,799,299,400,299"}},
        "mask": {"files": {"image": pair, "mask": encode_image(mask)}},
        "JSON box": {"json": {"image": base64.b64encode(pair).decode(), "box": [400, 0, 400, 300]}},
    }[kind]
    robust.request_json("POST", "/examples?label=left", content=encode_image(generate_artwork(1)))
    robust.request_json(
        "POST", "/examples", **right_half | {"params": right_half.get("params", {}) | {"label": "right"}}
    )
    alone = robust.request_json("POST", "/classify", content=encode_image(generate_artwork(2)))
    assert alone["label"] == "right"
    np.testing.assert_allclose(
        transform_points(np.array(alone["matches"][0]["transform"]), [[600, 150]]), [[200, 150]], atol=2
    )
    assert robust.request_json("POST", "/classify", **right_half)["label"] == "right"


@pytest.mark.parametrize("method", ["robust", "plain"])
def test_verify_tells_the_same_object_from_another(api, method):
    def verify(second):
        files = {"a": encode_image(generate_artwork(1)), "b": encode_image(np.ascontiguousarray(second))}
        return api.post(f"/v1/verify?method={method}", files=files).json()

    same, other = verify(np.rot90(generate_artwork(1))), verify(generate_artwork(2))
    assert (same["same"], other["same"], other["reason"]) == (True, False, "unknown")
    assert same["score"] > other["score"]
    np.testing.assert_allclose(
        transform_points(np.array(same["transform"]), [[100, 50]]), [[50, 299]], atol=1
    )


@pytest.mark.parametrize("cluttered_field", ["a", "b"])
def test_verify_finds_a_small_object_whichever_image_is_cluttered(api, rng, cluttered_field):
    artwork = generate_artwork(1)
    view = render_view(
        artwork, rng, background=generate_background(1, (800, 600)), fill=(0.4, 0.4), stretch=1.1
    )
    files = {
        "a": encode_image(artwork),
        "b": encode_image(artwork),
        cluttered_field: encode_image(view.pixels),
    }
    result = api.post("/v1/verify", files=files).json()
    corners = get_corners(artwork)
    in_a, in_b = (view.outline, corners) if cluttered_field == "a" else (corners, view.outline)
    assert result["same"]
    np.testing.assert_allclose(transform_points(np.array(result["transform"]), in_a), in_b, atol=6)
    np.testing.assert_allclose(np.mean(result["outline"], axis=0), in_b.mean(0), atol=10)


@pytest.mark.parametrize(
    ("route", "bad", "good"), [("verify", "a", "b"), ("verify", "b", "a"), ("subspaces", "mask", "image")]
)
def test_a_rejection_names_the_bad_one_of_two_files(api, route, bad, good):
    response = api.post(f"/v1/{route}", files={good: generate_image_file(1), bad: b"text"})
    assert parse_problem(response) == (415, "unsupported_format")
    assert response.json()["detail"].startswith(f"`{bad}`")


def test_the_plain_subspace_is_the_paper_s(api, rng):
    pixels = rng.integers(0, 256, (30, 40), np.uint8)
    level = -(-pixels.astype(int) * 10 // 255)
    y, x = np.indices(pixels.shape)
    moments = [
        [(level == each).sum(), x[level == each].sum(), y[level == each].sum()] for each in range(1, 11)
    ]
    response = api.post("/v1/subspaces?method=plain&levels=10", content=encode_image(pixels)).json()
    assert (response["moments"], response["rank"]) == (moments, 3)
    np.testing.assert_allclose(response["projection"], moments @ np.linalg.pinv(moments), atol=1e-9)


@pytest.mark.parametrize(("shades", "rank"), [([0, 0], 0), ([9, 9], 1), ([9, 200], 2)])
def test_a_low_rank_is_reported_and_not_padded(api, shades, rank):
    pixels = np.repeat(np.uint8(shades), 200).reshape(20, 20)
    response = api.post("/v1/subspaces?method=plain", content=encode_image(pixels)).json()
    assert (response["rank"], np.shape(response["basis"])) == (rank, (50, rank))
    assert np.trace(response["projection"]) == pytest.approx(rank)
