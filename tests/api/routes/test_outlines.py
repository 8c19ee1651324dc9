"""Reading and redrawing an example's outline."""

import cv2
import numpy as np

from service.samples.augmentation import encode_image
from service.samples.objects import generate_artwork
from tests.support.api import parse_problem

LEFT_BOX, RIGHT_BOX = [20, 30, 200, 150], [260, 30, 200, 150]


def build_photograph(width=480, height=220):
    pixels = np.full((height, width, 3), 200, np.uint8)
    for seed, (x, y, *size) in enumerate([LEFT_BOX, RIGHT_BOX]):
        pixels[y : y + size[1], x : x + size[0]] = generate_artwork(seed, tuple(size))
    return encode_image(pixels)


def enrol(client, file, **parameters):
    return client.request_json("POST", "/examples", params={"label": "a", **parameters}, content=file)[
        "examples"
    ][0]


def assert_outlines_box(example, box):
    np.testing.assert_allclose(cv2.boundingRect(np.float32(example["outline"])), box, atol=5)


def test_a_redrawn_example_keeps_its_id_and_can_be_restored(robust):
    photograph = build_photograph()
    example = enrol(robust, photograph)
    path = f"/examples/{example['id']}"
    assert robust.request_json("GET", "/examples")["examples"][0]["outline"] == example["outline"]
    query = encode_image(generate_artwork(1, (200, 150)))
    for box, expected in ((LEFT_BOX, None), (RIGHT_BOX, "a")):
        assert_outlines_box(robust.request_json("PATCH", path, json={"box": box}), box)
        assert robust.request_json("POST", "/classify", content=query)["label"] == expected
    repeated = enrol(robust, photograph)
    assert repeated["id"] == example["id"]
    assert_outlines_box(repeated, RIGHT_BOX)
    for body in ({}, {"box": [0, 0, 1, 1]}, {"polygon": [[1, 2]]}, {"box": LEFT_BOX, "polygon": []}):
        assert parse_problem(robust.send("PATCH", path, json=body))[0] == 422
    assert_outlines_box(robust.request_json("GET", path), RIGHT_BOX)
    assert robust.request_json("PATCH", path, json={"polygon": None})["outline"] == example["outline"]
    assert parse_problem(robust.send("PATCH", "/examples/0", json={"box": None}))[0] == 404


def test_an_enrolled_region_is_replaced_only_where_pixels_are_stored(robust):
    small, large = (
        "/examples/" + enrol(robust, build_photograph(*size), box=str(LEFT_BOX))["id"]
        for size in ((480, 220), (1000, 800))
    )
    assert_outlines_box(robust.request_json("PATCH", small, json={"box": RIGHT_BOX}), RIGHT_BOX)
    for box in (RIGHT_BOX, None):
        assert parse_problem(robust.send("PATCH", large, json={"box": box})) == (409, "conflict")
    assert robust.send("PATCH", large, json={"box": [10, 20, 220, 170]}).status_code == 200


def test_restoring_keeps_transparency(collection_client):
    alpha = cv2.circle(np.zeros((150, 200), np.uint8), (100, 75), 60, 255, cv2.FILLED)
    example = enrol(collection_client, encode_image(np.dstack([generate_artwork(1, (200, 150)), alpha])))
    archives = [collection_client.send("GET", "/export").content]
    for box in ([0, 0, 100, 150], None):
        collection_client.request_json("PATCH", f"/examples/{example['id']}", json={"box": box})
        archives.append(collection_client.send("GET", "/export").content)
    assert archives[0] == archives[2] != archives[1]
