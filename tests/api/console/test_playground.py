import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from service.samples.augmentation import encode_image
from service.samples.objects import generate_logo
from tests.api.console.helpers import RequestBlocker, choose_query, open_tab

TITLE = ".result-banner h2"


def measure_contrast(locator):
    """Return the range of grey levels that the element shows on screen, without its border."""
    pixels = np.array(Image.open(io.BytesIO(locator.screenshot())).convert("L"))[12:-12, 12:-12]
    return np.percentile(pixels, 90) - np.percentile(pixels, 1)


def test_sliders_reclassify_and_no_tab_overflows_a_phone(page, cards):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"/#/{cards.name}/playground")
    expect(page.locator(TITLE)).to_have_text("ace")
    points_before = page.locator("polygon.outline").get_attribute("points")
    page.get_by_role("slider", name="Rotation").press("End")
    expect(page.locator("polygon.outline")).not_to_have_attribute("points", points_before)
    for title in ("Classes", "Recognise", "Evaluate", "Studies", "Settings"):
        open_tab(page, title)
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_pending_request_replaces_the_previous_result(page, cards):
    page.goto(f"/#/{cards.name}/playground")
    expect(page.locator(TITLE)).to_have_text("ace")
    queries = RequestBlocker(page, "POST", "**/classify")
    page.get_by_role("combobox", name="Example").select_option(label="queen")
    expect(page.locator(TITLE)).to_have_text("Recognising…")
    queries.wait_for_route().continue_()
    expect(page.locator(TITLE)).to_have_text("queen")


def test_a_black_logo_on_transparency_is_visible(page, http, collection):
    alpha = np.where(generate_logo(0).min(axis=2) < 200, 255, 0).astype(np.uint8)
    logo = encode_image(np.dstack([np.zeros((*alpha.shape, 3), np.uint8), alpha]))
    http.put(f"/v1/collections/{collection}")
    http.post(f"/v1/collections/{collection}/examples?label=logo", content=logo)
    page.emulate_media(color_scheme="dark", reduced_motion="reduce")
    page.goto(f"/#/{collection}/playground")
    expect(page.locator(TITLE)).to_have_text("logo")
    assert measure_contrast(page.locator(".viewer canvas")) > 150
    open_tab(page, "Classes")
    assert measure_contrast(page.locator(".tile img")) > 150
    open_tab(page, "Recognise")
    choose_query(page, logo)
    assert measure_contrast(page.get_by_alt_text("The query")) > 150
