import io
import json

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from service.samples.objects import generate_card, generate_tile
from tests.api.console.helpers import (
    RequestBlocker,
    add_filter,
    choose_query,
    click_button,
    dispatch_file_event,
    encode_tile,
    fail_with_problem,
    get_class_counts,
    parse_points,
    set_metadata,
)

MARKUP = '<img src=x onerror="throw 1">'
IS_CLIPPED = "(nodes) => nodes.map((node) => node.scrollWidth > node.clientWidth)"
LONG_INTEGER = 2**60 + 1  # not representable as a JavaScript number


def open_class(page, cards, label):
    page.goto(f"/#/{cards.name}/classes")
    page.get_by_role("link", name=f"{label} 1 example").click()


def test_a_label_is_shown_as_text(page, cards):
    page.goto(f"/#/{cards.name}/classes")
    dispatch_file_event(page, "drop", {"IMG_1.png": encode_tile(5), "IMG_2.png": encode_tile(6)})
    page.get_by_label("Its label").fill(MARKUP)
    click_button(page, "Enrol")
    expect(page.locator(".tile strong")).to_have_text([MARKUP, "ace", "king", "queen"])
    expect(page.locator(".tile img")).to_have_count(4)


def test_each_merge_target_needs_its_own_confirmation(page, http, cards):
    open_class(page, cards, "ace")
    click_button(page, "Rename")
    page.get_by_label("Label", exact=True).fill("king")
    click_button(page, "Rename")
    click_button(page.get_by_role("dialog", name="Merge “ace” into “king”?"), "Cancel")
    expect(page.get_by_role("alert")).to_contain_text("Another class is labelled “king”")

    page.get_by_label("Label", exact=True).fill("queen")
    click_button(page, "Rename")
    confirmation = page.get_by_role("dialog", name="Merge “ace” into “queen”?")
    expect(confirmation).to_be_visible()
    assert get_class_counts(http, cards.name) == {"ace": 1, "king": 1, "queen": 1}
    click_button(confirmation, "Merge")
    expect(page.get_by_role("link", name="queen 2 examples")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)


@pytest.fixture
def pending_deletion(page, cards):
    """The route of a class deletion whose dialogs were closed with Escape."""
    deletions = RequestBlocker(page, "DELETE", "**/classes/*")
    open_class(page, cards, "ace")
    click_button(page, "Delete class")
    click_button(page.get_by_role("dialog", name="Delete ace?"), "Delete")
    route = deletions.wait_for_route()
    for remaining_count in (1, 0):
        page.keyboard.press("Escape")
        expect(page.locator("dialog")).to_have_count(remaining_count)
    return route


def test_a_deletion_updates_the_page_after_escape(page, pending_deletion):
    pending_deletion.continue_()
    expect(page.get_by_text("2 classes · 2 examples")).to_be_visible()
    expect(page.locator(".tile strong")).to_have_text(["king", "queen"])


def test_a_failed_deletion_is_reported_after_escape(page, pending_deletion):
    fail_with_problem(pending_deletion, 500, "internal_error", "The service failed.")
    expect(page.get_by_role("alert")).to_have_text("The service failed.")


def test_long_labels_are_not_truncated(page, cards):
    labels = [f"warehouse-shelf-label-{number:03}" for number in range(1, 7)]
    cards.enrol(*map(generate_tile, range(6)), label=labels)
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"/#/{cards.name}/classes")
    tiles = page.locator(".tile strong")
    expect(tiles).to_have_text(["ace", "king", "queen", *labels])
    assert tiles.evaluate_all(IS_CLIPPED) == [False] * 9

    page.goto(f"/#/{cards.name}/recognise")
    choose_query(page, encode_tile(0))
    names = page.locator(".ranking .name")
    expect(names.filter(has_text="warehouse").first).to_be_visible()
    assert set(names.evaluate_all(IS_CLIPPED)) == {False}


def test_the_search_the_filter_and_the_open_class_are_in_the_address(page, http, cards):
    for label in ("ace", "king"):
        set_metadata(http, cards.name, label, {"set": "a&b/c"})
    labels = page.locator("a.tile strong")
    page.goto(f"/#/{cards.name}/classes")
    page.get_by_label("Search labels").fill("E")
    expect(labels).to_have_text(["ace", "queen"])
    add_filter(page, "set:a&b/c")
    expect(labels).to_have_text(["ace"])
    labels.click()
    page.reload()
    expect(page.get_by_role("dialog", name="ace")).to_contain_text("a&b/c")
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_text("1 class matches")).to_be_visible()
    click_button(page, "Remove the filter set:a&b/c")
    expect(labels).to_have_text(["ace", "queen"])


def test_editing_metadata_keeps_the_position_in_the_list(page, http, collection):
    path = f"/v1/collections/{collection}"
    http.put(path, json={"method": "plain"})
    files = [("images", (f"tile-{seed:02}.png", encode_tile(seed))) for seed in range(62)]
    http.post(f"{path}/examples?lookalikes=false", files=files)
    page.goto(f"/#/{collection}/classes")
    click_button(page, "Show more")
    tile = page.get_by_role("link", name="tile-61")
    tile.click()
    scroll_position = page.evaluate("scrollY")
    click_button(page, "Edit metadata")
    for text, expected_error in [("{sku: 1}", "not valid JSON"), ("[1]", "Expected a JSON object")]:
        page.get_by_role("textbox").fill(text)
        click_button(page, "Save")
        expect(page.get_by_role("alert")).to_contain_text(expected_error)
    metadata = {"note": MARKUP, "id": LONG_INTEGER}
    page.get_by_role("textbox").fill(json.dumps(metadata))
    click_button(page, "Save")
    expect(page.locator("dialog dd")).to_have_text([MARKUP, str(LONG_INTEGER)])
    click_button(page, "Close")
    expect(tile).to_contain_text(MARKUP)
    expect(tile).to_be_focused()
    page.wait_for_url(f"**/#/{collection}/classes")
    assert page.evaluate("scrollY") == scroll_position > 0
    assert http.get(f"{path}/classes?label=tile-61").json()["classes"][0]["metadata"] == metadata


def test_an_outline_is_shown_and_redrawn(page, http, cards):
    def fetch_outline():
        examples = http.get(f"/v1/collections/{cards.name}/examples?label=ace").json()["examples"]
        return np.array(examples[0]["outline"])

    def save_outline(button):
        click_button(page, button)
        expect(page.locator("dialog")).to_have_count(1)
        outline = fetch_outline()
        expect(shown_outline).to_have_attribute("points", " ".join(f"{x:g},{y:g}" for x, y in outline))
        return [*outline.min(axis=0), *outline.max(axis=0)]

    def move_pointer(x, y):
        box = image.bounding_box()
        page.mouse.move(box["x"] + x * box["width"] / width, box["y"] + y * box["height"] / height)

    def drag_pointer(start, end):
        move_pointer(*start)
        page.mouse.down()
        move_pointer(*end)
        page.mouse.up()

    height, width = generate_card(0).shape[:2]
    image, shown_outline = page.get_by_alt_text("The example"), page.locator(".tile polygon.outline")
    automatic_outline = fetch_outline()
    open_class(page, cards, "ace")
    np.testing.assert_allclose(parse_points(shown_outline.get_attribute("points")), automatic_outline)

    click_button(page, "Redraw")
    drag_pointer((40, 100), (200, 300))
    np.testing.assert_allclose(save_outline("Save"), [40, 100, 200, 300], atol=4)

    click_button(page, "Redraw")
    outside_pixels = np.array(
        Image.open(io.BytesIO(image.screenshot())).convert("RGB").resize((width, height))
    )
    assert np.corrcoef(outside_pixels[320:].ravel(), generate_card(0)[320:].ravel())[0, 1] > 0.8
    for corner in [(20, 40), (280, 40), (280, 380), (20, 380)]:
        drag_pointer(corner, corner)
    drag_pointer((280, 380), (280, 400))
    np.testing.assert_allclose(save_outline("Save"), [20, 40, 280, 400], atol=4)

    click_button(page, "Redraw")
    save_outline("Find it automatically")
    np.testing.assert_allclose(fetch_outline(), automatic_outline, atol=2)
