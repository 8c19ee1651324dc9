import pytest
from playwright.sync_api import expect

from tests.api.console.helpers import click_button, get_class_counts, open_tab, recreate_collection


def test_a_collection_is_created_by_keyboard_and_deleted(page, collection):
    page.goto("/")
    page.get_by_role("button", name="New collection").press("Enter")
    page.keyboard.type(f"{collection}\n")
    open_tab(page, "Settings")
    click_button(page, "Delete collection")
    click_button(page.get_by_role("dialog"), "Delete")
    page.wait_for_url("**/#/")
    page.goto(f"/#/{collection}/classes")
    expect(page.get_by_text("Nothing here")).to_be_visible()


def test_a_new_collection_needs_an_unused_name(page, cards):
    page.goto("/")
    click_button(page, "New collection")
    page.keyboard.type(f"{cards.name}\n")
    expect(page.get_by_role("alert")).to_contain_text(f"“{cards.name}” already exists")


def test_an_import_needs_an_unused_name(page, http, cards):
    archive = http.get(f"/v1/collections/{cards.name}/export").content
    used_name = f"{cards.name}-empty"
    http.put(f"/v1/collections/{used_name}")
    page.goto("/")
    upload = {"name": f"{used_name}.ume.zip", "mimeType": "application/zip", "buffer": archive}
    page.locator("input[type=file]").set_input_files(upload)
    click_button(page.get_by_role("dialog"), "Import")
    expect(page.get_by_role("alert")).to_contain_text(f"“{used_name}” already exists")
    page.get_by_label("Name").fill(f"{cards.name}-copy")
    click_button(page.get_by_role("dialog"), "Import")
    expect(page.locator(".tile strong")).to_have_text(["ace", "king", "queen"])


def test_the_samples_do_not_write_into_an_existing_collection(page, http, collection):
    http.put("/v1/collections/samples")
    counts_before = get_class_counts(http, "samples")
    page.goto("/")
    click_button(page, "Try the samples")
    expect(page.get_by_role("dialog")).to_contain_text("“samples” already exists")
    page.keyboard.type(f"{collection}\n")
    page.wait_for_url(f"**/#/{collection}/playground")
    expect(page.locator(".result-banner.success")).to_be_visible()
    assert get_class_counts(http, "samples") == counts_before


def test_only_changed_settings_are_sent(page, http, collection):
    path = f"/v1/collections/{collection}"
    http.put(path)
    page.goto(f"/#/{collection}/settings")
    page.get_by_label("Accept mirror images").check()
    http.put(path, json={"method": "plain"})
    with page.expect_request(lambda request: request.method == "PUT") as request:
        click_button(page, "Save")
    assert request.value.post_data_json == {"allow_mirror": True}
    expect(page.get_by_role("combobox")).to_have_value("plain")


def test_thresholds_are_set_and_cleared(page, http, collection):
    path = f"/v1/collections/{collection}"
    http.put(path, json={"min_score": 0.9})
    page.goto(f"/#/{collection}/settings")
    expect(page.get_by_label("Minimum score")).to_have_value("0.9")
    page.get_by_label("Minimum score").clear()
    page.get_by_label("Minimum visible fraction").fill("0.75")
    click_button(page, "Save")
    expect(page.get_by_text("Saved.")).to_be_visible()
    settings = http.get(path).json()
    assert (settings["min_score"], settings["min_visible_fraction"]) == (None, 0.75)


@pytest.mark.parametrize("button", ["Save", "Delete collection"])
def test_stale_settings_do_not_affect_a_recreated_collection(page, http, cards, button):
    path = f"/v1/collections/{cards.name}"
    page.goto(f"/#/{cards.name}/settings")
    page.get_by_label("Accept mirror images").check()
    recreated = recreate_collection(http, cards.name)
    click_button(page, button)
    expect(page.get_by_text("0 classes · 0 examples")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("was deleted and created again")
    assert http.get(path).json() == recreated


def test_stale_settings_do_not_recreate_a_deleted_collection(page, http, cards):
    page.goto(f"/#/{cards.name}/settings")
    page.get_by_label("Accept mirror images").check()
    cards.delete()
    click_button(page, "Save")
    expect(page.get_by_text("Nothing here")).to_be_visible()
    assert http.get(f"/v1/collections/{cards.name}").status_code == 404
