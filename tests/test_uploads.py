"""What people really upload, on every route that takes images, against the served stack."""

import io
import zipfile

import numpy as np
import pytest
from PIL import ExifTags, Image

from service.imaging.luma import convert_to_grey
from service.samples.augmentation import render_view
from service.samples.objects import generate_artwork, generate_logo
from tests.support import image_files
from tests.support.image_files import (
    BAD_FILES,
    COLOUR_FILES,
    GREY_FILES,
    TWELVE_BIT_FILES,
    build_zip,
    encode_with_pillow,
)

KNOWN, OTHER = generate_artwork(1, (200, 150)), generate_artwork(2, (200, 150))
EXAMPLE = encode_with_pillow(KNOWN, "PNG")
QUERY = render_view(KNOWN, np.random.default_rng(0), frame=(256, 208), background=235, stretch=1.3)
FILES = COLOUR_FILES | GREY_FILES | TWELVE_BIT_FILES


def create_collection(http, name):
    path = f"/v1/collections/{name}"
    http.put(path, json={}).raise_for_status()
    return path


def enrol_file(http, path, file, label="known"):
    return http.post(f"{path}/examples", params={"label": label}, content=file).raise_for_status().json()


def classify_file(http, path, file):
    return http.post(f"{path}/classify", content=file).raise_for_status().json()


def assert_found(match, outline=QUERY.outline, tolerance=6):
    assert match["label"] == "known"
    assert np.linalg.norm(np.array(match["outline"])[:, None] - outline, axis=2).min(axis=0).max() < tolerance


@pytest.fixture(scope="module")
def gallery(http):
    path = create_collection(http, "uploads")
    enrol_file(http, path, EXAMPLE)
    enrol_file(http, path, encode_with_pillow(OTHER, "PNG"), "other")
    return path


@pytest.fixture
def empty(http, collection):
    return create_collection(http, collection)


@pytest.mark.parametrize("name", FILES)
def test_every_file_is_recognised_on_every_route(name, http, gallery, empty):
    file = FILES[name](QUERY.pixels)
    result = classify_file(http, gallery, file)
    assert result["label"] == "known"
    assert_found(result["matches"][0])
    (found,) = http.post(f"{gallery}/detect", content=file, headers={"Content-Type": "text/plain"}).json()[
        "objects"
    ]
    assert_found(found)
    batch = http.post(f"{gallery}/classify/batch", files=[("images", ("wrong.txt", file, "image/gif"))])
    assert batch.json()["results"][0]["result"]["label"] == "known"
    assert http.post("/v1/verify", files={"a": EXAMPLE, "b": file}).json()["same"]
    assert http.post("/v1/subspaces", content=file).json()["rank"] == 3
    enrol_file(http, empty, file)
    assert classify_file(http, empty, encode_with_pillow(QUERY.pixels[::-1, ::-1], "PNG"))["label"] == "known"


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_rejected_on_every_route_and_nothing_is_stored(name, http, empty):
    file, status, cause = BAD_FILES[name]
    responses = [
        http.post(f"{empty}/examples?label=bad", content=file),
        http.post(f"{empty}/examples", content=build_zip({"good/1.png": EXAMPLE, "bad/1.png": file})),
        http.post(f"{empty}/classify", content=file),
        http.post(f"{empty}/detect", content=file),
        http.post("/v1/subspaces", content=file),
        http.post("/v1/verify", files={"a": EXAMPLE, "b": file}),
    ]
    batch = http.post(f"{empty}/classify/batch", files=[("images", file)]).json()
    for problem in [*(response.json() for response in responses), batch["results"][0]["error"]]:
        assert problem["status"] == status
        assert cause in problem["detail"]
    assert http.get(empty).json()["examples"] == 0


@pytest.mark.parametrize(
    "blank",
    [np.full((80, 90, 3), 255, np.uint8), np.zeros((1, 1), np.uint8), np.zeros((40, 40, 4), np.uint8)],
)
def test_a_blank_image_has_no_object(blank, http, gallery):
    file = encode_with_pillow(blank, "PNG")
    rejection = http.post(f"{gallery}/examples?label=blank", content=file)
    assert rejection.status_code == 422
    assert "no object" in rejection.json()["detail"]
    assert classify_file(http, gallery, file)["reason"] == "unknown"
    assert http.post(f"{gallery}/detect", content=file).json()["objects"] == []
    assert not http.post("/v1/verify", files={"a": EXAMPLE, "b": file}).json()["same"]


def test_alpha_cuts_the_object_out_of_whatever_hides_under_it(http, gallery, empty):
    rgba = np.dstack([generate_artwork(3, (260, 210)), np.zeros((210, 260), np.uint8)])
    rgba[30:180, 30:230] = np.dstack([KNOWN, np.full((150, 200), 255)])
    assert classify_file(http, gallery, encode_with_pillow(rgba, "PNG"))["label"] == "known"
    enrol_file(http, empty, encode_with_pillow(rgba, "PNG"))
    assert_found(classify_file(http, empty, encode_with_pillow(QUERY.pixels, "PNG"))["matches"][0])


def test_black_foreground_on_a_transparent_background_is_an_object(http, empty, rng):
    logo = convert_to_grey(generate_logo(1))
    enrol_file(
        http, empty, encode_with_pillow(np.dstack([np.zeros_like(logo), (logo < 200) * np.uint8(255)]), "PNG")
    )
    assert (
        classify_file(http, empty, encode_with_pillow(render_view(logo, rng, background=255).pixels, "JPEG"))[
            "label"
        ]
        == "known"
    )


@pytest.mark.parametrize("size", [(8000, 6000), (96, 78)])
def test_a_phone_photo_and_a_thumbnail_work_both_ways(size, http, gallery, empty):
    resample = Image.Resampling.NEAREST if size[0] > 256 else Image.Resampling.BOX
    file = image_files.capture_bytes(
        Image.fromarray(QUERY.pixels).resize(size, resample).save, "JPEG", quality=90
    )
    result, scale = classify_file(http, gallery, file), np.divide(size, (256, 208))
    assert result["label"] == "known"
    assert_found(result["matches"][0], (QUERY.outline + 0.5) * scale - 0.5, tolerance=0.03 * size[0])
    enrol_file(http, empty, file)
    assert classify_file(http, empty, EXAMPLE)["label"] == "known"


def test_a_zip_from_a_desktop_is_like_a_clean_one(http, empty):
    system_files = ["__MACOSX/set/._A.JPG", "set/.DS_Store", "set/cafe\u0301/Thumbs.db"]
    images = {
        "set/cafe\u0301/A.JPG": encode_with_pillow(KNOWN, "JPEG"),
        "set/猫/b.png": encode_with_pillow(OTHER, "PNG"),
    }
    response = http.post(
        f"{empty}/examples", content=build_zip(images | dict.fromkeys(system_files, b"x"))
    ).json()
    assert [example["label"] for example in response["examples"]] == ["café", "猫"]
    assert [skipped["filename"].rsplit("/")[-1] for skipped in response["skipped"]] == [
        "._A.JPG",
        ".DS_Store",
        "Thumbs.db",
    ]


def test_the_same_upload_twice_is_one_example(http, empty):
    first, second = (enrol_file(http, empty, EXAMPLE)["examples"][0]["id"] for _ in range(2))
    assert first == second
    assert http.get(empty).json()["examples"] == 1


def test_a_photo_s_metadata_is_not_kept(http, empty):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "a private name"
    enrol_file(http, empty, encode_with_pillow(KNOWN, "JPEG", exif=exif))
    with zipfile.ZipFile(io.BytesIO(http.get(f"{empty}/export").content)) as archive:
        assert b"a private name" not in b"".join(map(archive.read, archive.namelist()))
