"""Thresholds, crops and batch detection."""

import base64
import io

import cv2
import numpy as np
from PIL import Image

from service.samples.augmentation import encode_image, render_view
from service.samples.objects import generate_artwork
from tests.support.api import generate_image_file, parse_problem


def test_a_request_overrides_the_collections_min_score(collection_client, rng):
    artwork = generate_artwork(1)
    example, query = encode_image(artwork), encode_image(render_view(artwork, rng, frame=(700, 600)).pixels)
    collection_client.request_json("POST", "/examples?label=a", content=example)

    def get_label(parameters=""):
        return collection_client.request_json("POST", f"/classify?{parameters}", content=query)["label"]

    assert (get_label(), get_label("min_score=1")) == ("a", None)
    collection_client.create(min_score=1)
    assert (get_label(), get_label("min_score=0")) == (None, "a")
    collection_client.create(min_score=None)
    assert get_label() == "a"
    assert parse_problem(collection_client.send("POST", "/classify?min_score=nan", content=query))[0] == 422
    for min_score, expected in ((0.5, True), (1, False)):
        url = f"/v1/verify?method=plain&min_score={min_score}"
        assert collection_client.client.post(url, files={"a": example, "b": query}).json()["same"] is expected


def test_a_crop_is_upright_and_has_the_uploads_resolution(robust, rng):
    artwork = generate_artwork(2, (1200, 900))
    robust.request_json("POST", "/examples?label=a", content=encode_image(artwork, ".jpg"))
    view = render_view(artwork, rng, frame=(2000, 1800), fill=(0.8, 0.9), stretch=1.1, tilt=0.1)
    query = encode_image(view.pixels, ".jpg")
    (match,) = robust.request_json("POST", "/classify?crop=true", content=query)["matches"]
    header, _, content = match["crop"].partition(",")
    crop = np.asarray(Image.open(io.BytesIO(base64.b64decode(content))))
    assert header == "data:image/jpeg;base64"
    assert crop.shape[1] > 0.95 * np.linalg.norm(view.outline[1] - view.outline[0])
    assert np.abs(cv2.resize(crop, (1200, 900)).astype(int) - artwork).mean() < 6
    assert robust.request_json("POST", "/classify", content=query)["matches"][0]["crop"] is None


def test_a_detection_batch_reports_each_image(collection_client):
    collection_client.enrol("a", 1)
    files = [("images", ("1.png", generate_image_file(1))), ("images", ("2.png", b"text"))]
    found, failed = collection_client.request_json("POST", "/detect/batch?crop=true", files=files)["results"]
    assert [(each["label"], each["crop"][:5]) for each in found["result"]["objects"]] == [("a", "data:")]
    assert (failed["filename"], failed["result"], failed["error"]["status"]) == ("2.png", None, 415)
