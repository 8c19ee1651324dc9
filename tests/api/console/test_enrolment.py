import re

import numpy as np
from playwright.sync_api import expect

from service.samples.augmentation import encode_image
from service.samples.objects import generate_card, generate_tile
from tests.api.console.helpers import (
    RequestBlocker,
    build_zip,
    click_button,
    dispatch_file_event,
    encode_tile,
    fail_with_problem,
    get_class_counts,
    open_tab,
    recreate_collection,
    write_tree,
)

EXAMPLES_URL = "**/examples?*"
SKIPPED_FILES = "details:has(summary:has-text('Skipped')) li"


def test_progress_and_every_outcome_survive_navigation(page, cards):
    uploads = RequestBlocker(page, "POST", EXAMPLES_URL)
    page.goto(f"/#/{cards.name}/classes")
    for seed, label in enumerate(["cat", "dog"]):
        dispatch_file_event(page, "drop", {"set.zip": build_zip({f"{label}/1.png": encode_tile(seed)})})
    open_tab(page, "Settings")
    page.get_by_label("Accept mirror images").check()
    expect(page.get_by_role("progressbar", name="Enrolment")).to_have_count(2)

    fail_with_problem(uploads.wait_for_route(), 500, "internal_error", "The service failed.")
    uploads.wait_for_route().continue_()
    expect(page.get_by_text("4 classes · 4 examples")).to_be_visible()
    expect(page.get_by_label("Accept mirror images")).to_be_checked()

    page.get_by_role("link", name="Collections").click()
    expect(page.get_by_role("heading", name="Collections")).to_be_visible()
    outcomes = page.get_by_role("article", name="Enrolment")
    expect(outcomes).to_contain_text(["Enrolled 1 new example", "Enrolment stopped. The service failed."])
    click_button(page, "Dismiss")
    expect(outcomes).to_have_count(1)


def test_a_tab_that_needs_examples_opens_when_they_are_enrolled(page, http, collection):
    http.put(f"/v1/collections/{collection}")
    uploads = RequestBlocker(page, "POST", EXAMPLES_URL)
    page.goto(f"/#/{collection}/classes")
    dispatch_file_event(page, "drop", {"set.zip": build_zip({"cat/1.png": encode_tile(0)})})
    open_tab(page, "Recognise")
    expect(page.get_by_text("No examples yet")).to_be_visible()
    uploads.wait_for_route().continue_()
    expect(page.get_by_text("Drop or paste an image")).to_be_visible()


def test_a_damaged_zip_is_the_only_skipped_file(page, http, collection):
    http.put(f"/v1/collections/{collection}")
    page.goto(f"/#/{collection}/classes")
    valid_zip = build_zip({"dog/1.png": encode_tile(0)})
    images = {"cat__1.png": encode_tile(1), "cat__2.png": encode_tile(2)}
    dispatch_file_event(page, "drop", {"damaged.zip": valid_zip[:100], "valid.zip": valid_zip, **images})
    expect(page.get_by_text("Labels: cat")).to_be_visible()
    click_button(page, "Enrol")
    expect(page.locator(SKIPPED_FILES)).to_have_text([re.compile(r"^damaged\.zip: The zip is truncated")])
    assert get_class_counts(http, collection) == {"cat": 2, "dog": 1}


def test_a_file_that_fails_its_batch_is_the_only_skipped_file(page, http, collection, tmp_path):
    http.put(f"/v1/collections/{collection}")
    damaged_zip = build_zip({"1.png": encode_tile(0)})[:100]
    write_tree(tmp_path, {"cat/1.png": encode_tile(1), "cat/2.png": damaged_zip, "dog/1.png": encode_tile(2)})
    page.goto(f"/#/{collection}/classes")
    page.locator("input[webkitdirectory]").set_input_files(tmp_path)
    expect(page.locator(SKIPPED_FILES)).to_have_text([re.compile(r"cat/2\.png: ")])
    assert get_class_counts(http, collection) == {"cat": 1, "dog": 1}


def test_files_are_not_enrolled_into_a_recreated_collection(page, http, cards):
    page.goto(f"/#/{cards.name}/classes")
    dispatch_file_event(page, "drop", {"cat.png": encode_tile(0)})
    expect(page.get_by_label("Label", exact=True)).to_have_value("cat")
    recreate_collection(http, cards.name)
    click_button(page, "Enrol")
    expect(page.get_by_role("alert")).to_contain_text("was deleted and created again")
    assert get_class_counts(http, cards.name) == {}


def test_a_manifest_gives_labels_regions_and_metadata(page, http, collection, tmp_path):
    path = f"/v1/collections/{collection}"
    http.put(path)
    manifest = "File;Label;Box;SKU\nsheet.png;cat;0,0,128,128;007\nsheet.png;dog;128,0,128,128;\n"
    manifest += "gone.png;fox;;1\n1.png;;;2\n1.png;owl;;008\n"
    sheet = encode_image(np.hstack([generate_tile(0), generate_tile(1)]))
    write_tree(tmp_path, {"manifest.csv": manifest.encode(), "sheet.png": sheet, "1.png": encode_tile(2)})
    page.goto(f"/#/{collection}/classes")
    page.locator("input[webkitdirectory]").set_input_files(tmp_path)
    expect(page.locator(".notice li")).to_contain_text(
        ["row 4: There is no image", "row 5: `label` is empty"]
    )
    metadata = {each["label"]: each["metadata"] for each in http.get(f"{path}/classes").json()["classes"]}
    assert metadata == {"cat": {"sku": "007"}, "dog": {}, "owl": {"sku": "008"}}
    (example,) = http.get(f"{path}/examples?label=dog").json()["examples"]
    assert np.min(example["outline"], axis=0)[0] > 120


def test_the_user_decides_about_a_doubtful_manifest(page, http, collection):
    http.put(f"/v1/collections/{collection}")
    page.goto(f"/#/{collection}/classes")
    dispatch_file_event(page, "drop", {"manifest.csv": b"file,name\n1.png,cat", "1.png": encode_tile(0)})
    expect(page.get_by_role("dialog")).to_contain_text("has no `label` column")
    click_button(page, "Cancel")
    rows = b'{"file": "1.png", "label": "cat", "year": 1993}'
    dispatch_file_event(page, "drop", {"pets.jsonl": rows, "1.png": encode_tile(0)})
    click_button(page.get_by_role("dialog", name="Use this manifest?"), "Continue")
    expect(page.locator(".tile")).to_contain_text(["year: 1993"])
    assert get_class_counts(http, collection) == {"cat": 1}


def test_each_kind_of_warning_links_to_its_class(page, cards):
    files = {"copy.png": encode_image(generate_card(0)), "tiny.png": encode_image(generate_tile(0)[::6, ::6])}
    page.goto(f"/#/{cards.name}/classes")
    dispatch_file_event(page, "drop", {"set.zip": build_zip(files)})
    notices = page.locator(".notice.warning")
    expect(notices.locator("summary")).to_contain_text(["cannot be told apart", "unlikely to be recognised"])
    expect(notices.locator("li")).to_contain_text(["'copy' cannot be told from 'ace'", "pixels across"])
    notices.last.get_by_role("link").click()
    expect(page.get_by_role("dialog", name="tiny")).to_be_visible()
