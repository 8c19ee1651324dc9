"""A catalogue from a manifest, by every route, and the commands that use its metadata."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from service.samples.augmentation import render_view
from service.samples.objects import generate_card
from tests.cli.test_commands import write_files

MANIFEST = b"""File;Label;Box;Polygon;SKU;Set
one.png;ace;;;007;alpha
sheet.png;king;0,0,400,400;;008;alpha
sheet.png;queen;;400,0 799,0 799,399 400,399;009;beta
absent.png;jack;;;010;beta
"""
EXPECTED_METADATA = {
    "ace": {"sku": "007", "set": "alpha"},
    "king": {"sku": "008", "set": "alpha"},
    "queen": {"sku": "009", "set": "beta"},
}


@pytest.fixture
def scans(ume, rng):
    sheet = np.hstack([render_view(generate_card(seed), rng).pixels for seed in (1, 2)])
    write_files({"scans/one.png": generate_card(0), "scans/sheet.png": sheet, "scans/extra.png": b""})
    write_files({"scans/manifest.csv": MANIFEST})
    return Path("scans")


def get_metadata_by_label(ume, collection, *options):
    classes = json.loads(ume("classes", collection, "--json", *options).out)
    return {each["label"]: each["metadata"] for each in classes}


def read_csv(result):
    return list(csv.DictReader(io.StringIO(result.out)))


def test_a_directory_and_its_zip_give_one_catalogue(ume, collection, scans):
    first = ume("enrol", collection, "scans")
    assert (first.status, "3 new examples of 3 classes" in first.out) == (1, True)
    assert "manifest.csv, row 5: There is no image 'absent.png'" in first.err
    assert "extra.png: the manifest has no usable row" in first.err
    assert get_metadata_by_label(ume, collection) == EXPECTED_METADATA

    (scans / "manifest.csv").write_bytes(MANIFEST.replace(b"007", b"0007"))
    zipped = ume("enrol", collection, shutil.make_archive("scans", "zip", ".", "scans"))
    assert "3 already there, 2 skipped" in zipped.out
    assert get_metadata_by_label(ume, collection)["ace"]["sku"] == "0007"

    (scans / "manifest.csv").unlink()
    write_files({"cards.csv": MANIFEST})
    for arguments in (["scans", "--manifest", "cards.csv"], ["scans", "cards.csv"], ["cards.csv"]):
        assert "3 already there" in ume("enrol", collection, *arguments).out
    assert get_metadata_by_label(ume, collection) == EXPECTED_METADATA


def test_a_zip_with_an_unusable_row_stores_nothing(http, collection, scans):
    http.put(f"/v1/collections/{collection}")
    archive = Path(shutil.make_archive("scans", "zip", "scans")).read_bytes()
    response = http.post(f"/v1/collections/{collection}/examples", content=archive)
    assert (response.status_code, "row 5" in response.json()["detail"]) == (422, True)
    assert http.get(f"/v1/collections/{collection}").json()["examples"] == 0


def test_an_unusable_manifest_creates_no_collection(ume, http, collection, scans):
    (scans / "manifest.csv").write_text("file,name\none.png,ace\n")
    result = ume("enrol", collection, "scans")
    assert (result.status, "scans/manifest.csv: The manifest has no `label`" in result.err) == (1, True)
    assert http.get(f"/v1/collections/{collection}").status_code == 404


def test_unrelated_csv_files_are_skipped(ume, collection):
    write_files({"in/ace.png": generate_card(0), "in/manifest.csv": b"md5,size", "in/cards.csv": MANIFEST})
    for path in ("in", shutil.make_archive("in", "zip", "in")):
        result = json.loads(ume("enrol", collection, path, "--json").out)
        assert ([each["label"] for each in result["examples"]], len(result["skipped"])) == (["ace"], 2)


def test_the_labels_route_applies_a_manifest(http):
    paths = ["scans/one.png", "scans/sheet.png", "scans/extra.png", "scans/manifest.csv"]
    assert http.post("/v1/labels", json={"paths": paths}).json()["manifest_path"] == paths[-1]
    result = http.post("/v1/labels", json={"paths": paths, "manifest": MANIFEST.decode()}).json()
    assert [file["label"] for file in result["files"]] == ["ace", "king", None, None]
    king, queen = result["files"][1]["entries"]
    assert (king["box"], queen["polygon"][1]) == ([0, 0, 400, 400], [799, 0])
    assert queen["metadata"] == EXPECTED_METADATA["queen"]
    assert [row["row"] for row in result["unusable_rows"]] == [5]
    assert http.post("/v1/labels", json={"paths": paths, "manifest": "a,b"}).status_code == 422


def test_queries_take_filters_and_give_metadata_and_crops(ume, collection, scans, rng):
    ume("enrol", collection, "scans")
    write_files({"q/ace.png": render_view(generate_card(0), rng).pixels})
    [row] = read_csv(ume("classify", collection, "q", "--csv", "--show", "sku", "--hints", "--crop", "out"))
    assert (row["label"], row["sku"], "hints" in row) == ("ace", "007", True)
    with Image.open("out/ace.crop-1.jpg") as crop:
        height, width, *_ = generate_card(0).shape
        assert crop.width / crop.height == pytest.approx(width / height, rel=0.05)

    assert ume("classify", collection, "q", "--strict", "--filter", "set:beta").status == 4
    rows = read_csv(ume("detect", collection, "scans/sheet.png", "--csv", "--filter", "set:beta"))
    assert [row["label"] for row in rows] == ["queen"]
    [row] = read_csv(ume("detect", collection, "q", "--csv", "--min-score", "1", "--candidates"))
    assert (row["label"], row["nearest"]) == ("", "ace")


def test_classes_examples_and_settings_are_edited(ume, collection):
    write_files({"Rübe.png": generate_card(0), "king.png": generate_card(1)})
    ume("enrol", collection, "--metadata", '{"set": "alpha"}', "Rübe.png", "king.png")
    assert json.loads(ume("metadata", collection, "king", '{"year": 1993}').out) == {"year": 1993}
    assert get_metadata_by_label(ume, collection, "--search", "rub") == {"Rübe": {"set": "alpha"}}
    assert list(get_metadata_by_label(ume, collection, "--filter", "year:1993")) == ["king"]
    assert "no class with the label 'jack'" in ume("metadata", collection, "jack").err

    [example] = json.loads(ume("examples", collection, "king", "--json").out)
    assert ume("redraw", collection, example["id"], "--box", "20,30,100,120").status == 0
    [redrawn] = json.loads(ume("examples", collection, "king", "--json").out)
    np.testing.assert_allclose(np.max(redrawn["outline"], axis=0), (120, 150), atol=3)
    ume("redraw", collection, example["id"], "--automatic")
    assert json.loads(ume("examples", collection, "king", "--json").out) == [example]

    assert json.loads(ume("configure", collection, "min_score=0.9").out)["min_score"] == 0.9
    assert ume("configure", f"{collection}-typo", "min_score=0.9").status == 1
