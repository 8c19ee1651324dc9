import json

from playwright.sync_api import expect

from service.samples.augmentation import encode_image, render_view
from service.samples.objects import generate_card
from tests.api.console.helpers import click_button, dispatch_file_event, get_class_counts, write_tree


def test_photographs_are_evaluated_and_the_result_is_acted_on(page, http, cards, rng, tmp_path):
    seeds = {"ace/1.png": 0, "king/1.png": 1, "queen/back.png": 7, "joker/1.png": 8}
    files = {path: encode_image(render_view(generate_card(seed), rng).pixels) for path, seed in seeds.items()}
    write_tree(tmp_path, {**files, "ace/2.png": b"text"})
    page.goto(f"/#/{cards.name}/evaluate")
    page.locator("input[webkitdirectory]").set_input_files(tmp_path)
    expect(page.locator(".notice li")).to_contain_text(["ace/2.png: "])
    expect(page.get_by_role("group", name="Correct label")).to_contain_text("2 of 3")
    expect(page.get_by_role("group", name="False accepts")).to_contain_text("0 of 1")
    page.locator(".plot").scroll_into_view_if_needed()
    expect(page.locator(".plot img")).to_be_visible()

    click_button(page, "Read the report")
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("queen/back.png")
    page.keyboard.press("Escape")

    button = page.get_by_role("button", name="Set the minimum score")
    button.click()
    expect(page.get_by_text("The minimum score is now")).to_be_visible()
    min_score = http.get(f"/v1/collections/{cards.name}").json()["min_score"]
    expect(button).to_have_text(f"Set the minimum score to {min_score}")

    click_button(page.get_by_role("region", name="queen/back.png"), "Enrol as an example")
    expect(page.get_by_role("link", name="Enrolled as queen")).to_be_visible()
    assert get_class_counts(http, cards.name) == {"ace": 1, "king": 1, "queen": 2}


def test_a_selection_without_a_usable_photograph_leaves_no_job(page, http, cards):
    queries = [{"file": "gone.png", "labels": ["ace"]}, {"file": "damaged.png", "labels": []}]
    page.goto(f"/#/{cards.name}/evaluate")
    files = {"manifest.json": json.dumps({"queries": queries}).encode(), "damaged.png": b"text"}
    dispatch_file_event(page, "drop", files)
    expect(page.get_by_role("alert")).to_contain_text("no usable photograph")
    expect(page.locator(".notice li")).to_contain_text(["gone.png: listed in manifest.json", "damaged.png: "])
    assert http.get("/v1/jobs", params={"collection": cards.name}).json()["jobs"] == []
