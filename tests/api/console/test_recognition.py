import base64
import io
import re

import numpy as np
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect

from service.samples.augmentation import encode_image, render_scene, render_view
from service.samples.objects import generate_background, generate_card, generate_tile
from tests.api.console.helpers import (
    RequestBlocker,
    add_filter,
    choose_query,
    click_button,
    dispatch_file_event,
    open_tab,
    parse_points,
    set_metadata,
)

TITLE = ".result-banner h2"
# For each EXIF orientation, the transposition of an upright image that the orientation undoes.
STORED_TRANSPOSITIONS = {3: Image.Transpose.ROTATE_180, 6: Image.Transpose.ROTATE_90}
READ_PIXELS = """(source) => {
    const canvas = Object.assign(document.createElement("canvas"), { width: 100, height: 100 });
    canvas.getContext("2d").drawImage(source, 0, 0, 100, 100);
    return canvas.toDataURL().split(",")[1];
}"""
READ_LIVE_OUTLINE = """(label) =>
    document.querySelector(".result-banner h2")?.textContent === label &&
    document.querySelector(".viewer:has(video) polygon.outline").getAttribute("points")"""


def compute_correlation(locator, expected_pixels):
    shown = Image.open(io.BytesIO(base64.b64decode(locator.evaluate(READ_PIXELS)))).convert("RGB")
    return np.corrcoef(np.ravel(shown), np.ravel(Image.fromarray(expected_pixels).resize(shown.size)))[0, 1]


def test_a_query_is_outlined_and_rectified(page, cards, rng):
    query = render_view(generate_card(1), rng)
    page.goto(f"/#/{cards.name}/recognise")
    dispatch_file_event(page, "paste", {"image.png": encode_image(query.pixels)})
    expect(page.locator(TITLE)).to_have_text("king")
    expect(page.locator(".result-banner")).to_contain_text("100% visible")
    points = parse_points(page.locator("polygon.outline").get_attribute("points"))
    np.testing.assert_allclose(points, query.outline, atol=6)
    assert sorted(page.locator(".ranking .name").all_inner_texts()) == ["ace", "queen"]
    assert compute_correlation(page.get_by_alt_text("king, rectified"), generate_card(1)) > 0.9


def test_every_object_is_outlined_in_a_format_that_browsers_cannot_decode(page, cards, rng):
    tiff = io.BytesIO()
    pixels, _ = render_scene([generate_card(0), generate_card(2)], generate_background(1), rng)
    Image.fromarray(pixels).save(tiff, "TIFF")
    page.goto(f"/#/{cards.name}/recognise")
    page.get_by_label("Every object").check()
    choose_query(page, tiff.getvalue(), "scene.tif")
    expect(page.locator("polygon.outline")).to_have_count(2)


def test_every_object_draws_each_candidate_with_its_reason(page, cards, rng):
    cards.enrol(generate_card(2), label="duplicate")
    objects = [generate_card(1), np.fliplr(generate_card(0)).copy(), generate_card(2)]
    pixels, _ = render_scene(objects, np.zeros((720, 720, 3), np.uint8), rng)
    page.goto(f"/#/{cards.name}/recognise")
    page.get_by_label("Every object").check()
    choose_query(page, encode_image(pixels))
    expect(page.locator(TITLE)).to_have_text("1 object found")
    expect(page.locator("polygon.outline")).to_have_count(1)
    expect(page.locator("polygon.candidate")).to_have_count(2)
    for selector in (".outlines .caption", ".ranking .badge"):
        assert sorted(page.locator(selector).all_text_contents()) == ["Ambiguous", "Mirrored"]
    choose_query(page, encode_image(generate_background(1, (200, 200))))
    expect(page.locator(TITLE)).to_have_text("Nothing found")


def test_a_filter_narrows_the_query_and_metadata_is_shown(page, http, cards):
    set_metadata(http, cards.name, "king", {"set": "alpha", "tags": ["<b>"]})
    set_metadata(http, cards.name, "ace", {"set": "beta"})
    page.goto(f"/#/{cards.name}/recognise?filter=set:beta")
    choose_query(page, encode_image(generate_card(1)))
    expect(page.locator(TITLE)).to_have_text("Unknown")
    expect(page.get_by_text("pass the filter")).to_be_visible()
    add_filter(page, "set:alpha")
    expect(page.locator(TITLE)).to_have_text("king")
    expect(page.locator(".metadata dd")).to_have_text(["alpha", '["<b>"]'])


def test_hints_and_differences_are_shown(page, cards):
    card = generate_card(1)
    page.goto(f"/#/{cards.name}/recognise")
    choose_query(page, encode_image(card // 7))
    expect(page.locator(".notice li")).to_have_text(["Too dark: add light."])
    card[150:230, 110:190] = generate_tile(0)[:80, :80]
    choose_query(page, encode_image(card))
    points = parse_points(page.locator("polygon.difference").first.get_attribute("points"))
    np.testing.assert_allclose(points.mean(axis=0), [150, 190], atol=40)


def test_live_mode_follows_the_camera_and_releases_it(page, cards, camera_views):
    page.goto(f"/#/{cards.name}/recognise")
    for stop_live_mode in (lambda: click_button(page, "Stop"), lambda: open_tab(page, "Settings")):
        click_button(page, "Live")
        stream = page.locator("video").evaluate_handle("(video) => video.srcObject")
        for label, view in camera_views.items():
            points = page.wait_for_function(READ_LIVE_OUTLINE, arg=label).json_value()
            np.testing.assert_allclose(parse_points(points), view.outline, atol=6)
        stop_live_mode()
        expect(page.locator("video")).to_have_count(0)
        assert not stream.evaluate("(stream) => stream.active")


@pytest.mark.parametrize("image_format", ["WEBP", "JPEG", "PNG"])
def test_the_preview_follows_the_exif_orientation(page, cards, rng, image_format):
    upright = render_view(generate_card(1), rng, frame=(480, 360)).pixels
    page.goto(f"/#/{cards.name}/recognise")
    for orientation, transposition in STORED_TRANSPOSITIONS.items():
        exif, file = Image.Exif(), io.BytesIO()
        exif[ExifTags.Base.Orientation] = orientation
        Image.fromarray(upright).transpose(transposition).save(file, image_format, exif=exif)
        with page.expect_response("**/classify?*"):
            choose_query(page, file.getvalue())
        expect(page.locator(TITLE)).to_have_text("king")
        expect(page.locator(".outlines")).to_have_attribute("viewBox", "-0.5 -0.5 480 360")
        assert compute_correlation(page.get_by_alt_text("The query"), upright) > 0.8


def test_an_unknown_image_is_enrolled_even_after_escape(page, cards, rng):
    uploads = RequestBlocker(page, "POST", "**/examples?*")
    page.goto(f"/#/{cards.name}/recognise")
    choose_query(page, encode_image(render_view(generate_card(7), rng).pixels))
    expect(page.locator(".result-banner")).to_contain_text("No enrolled object fits")
    click_button(page, "Enrol this image")
    page.keyboard.type("jack\n")
    route = uploads.wait_for_route()
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)
    route.continue_()
    expect(page.locator(TITLE)).to_have_text("jack")
    expect(page.get_by_text("4 classes · 4 examples")).to_be_visible()


def test_a_query_is_captured_with_the_camera(page, cards):
    page.goto(f"/#/{cards.name}/recognise")
    click_button(page, "Take a photo")
    click_button(page, "Capture")
    expect(page.locator(TITLE)).to_have_text(re.compile("ace|king"))
