"""A directory gets the same labels from the console, from `ume enrol` and as a zip."""

import pytest
from playwright.sync_api import expect

from api.middleware.json_body import MAX_PATH_LIST_BYTES
from cli.main import main
from tests.api.console.helpers import build_zip, click_button, encode_tile, get_class_counts, write_tree

TREES = {
    "readme": (["README.txt", "images/cat/1.png", "images/dog/1.png"], {"cat": 1, "dog": 1}),
    "single-subdirectory": (["cat/1.png", "cat/2.png", "cat/.hidden.png"], {"cat": 2}),
    "mixed-depths": (["a/red/1.png", "b/red/1.png", "cat__1.png"], {"a/red": 1, "b/red": 1, "cat": 1}),
    "nested-zip": (["cat/1.png", "cat/more.zip", "dog/1.png"], {"cat": 1, "dog": 1}),
}


def build_files(paths):
    nested_zip = build_zip({"IMG_7.png": encode_tile(99)})
    return {
        path: nested_zip if path.endswith(".zip") else encode_tile(seed) for seed, path in enumerate(paths)
    }


@pytest.mark.parametrize("tree", TREES)
def test_the_console_labels_a_directory_like_its_zip(page, http, collection, tmp_path, tree):
    paths, expected_counts = TREES[tree]
    files, zip_collection = build_files(paths), f"{collection}-zip"
    write_tree(tmp_path / "set", files)
    for name in (collection, zip_collection):
        http.put(f"/v1/collections/{name}")
    archive = build_zip({f"set/{path}": content for path, content in files.items()})
    http.post(f"/v1/collections/{zip_collection}/examples", content=archive)
    page.goto(f"/#/{collection}/classes")
    page.locator("input[webkitdirectory]").set_input_files(tmp_path / "set")
    expect(page.locator(".tile strong")).to_have_text(list(expected_counts))
    assert get_class_counts(http, collection) == get_class_counts(http, zip_collection) == expected_counts


@pytest.mark.parametrize("tree", TREES)
def test_the_command_line_gives_the_same_labels(served, http, collection, tmp_path, tree):
    paths, expected_counts = TREES[tree]
    write_tree(tmp_path, build_files(paths))
    main(["enrol", "--url", served, collection, str(tmp_path)])
    assert get_class_counts(http, collection) == expected_counts


def test_a_flat_directory_offers_its_name_or_the_file_names(page, http, collection, tmp_path):
    http.put(f"/v1/collections/{collection}")
    write_tree(tmp_path / "cat", build_files(["back.png", "front.png", "notes.txt"]))
    page.goto(f"/#/{collection}/classes")
    page.locator("input[webkitdirectory]").set_input_files(tmp_path / "cat")
    expect(page.get_by_text("Labels: ")).to_contain_text("front")
    page.get_by_label("All show the same object").check()
    click_button(page, "Enrol")
    expect(page.locator(".notice li")).to_have_text(["cat/notes.txt: not an image"])
    assert get_class_counts(http, collection) == {"cat": 2}


def test_the_path_list_is_limited_in_size(http):
    response = http.post("/v1/labels", json={"paths": ["x" * MAX_PATH_LIST_BYTES]})
    assert (response.status_code, response.json()["code"]) == (413, "too_large")
