from playwright.sync_api import expect

from service.samples.augmentation import encode_image, render_view
from service.samples.objects import generate_card
from tests.api.console.helpers import choose_query, click_button, open_tab

READ_COLUMNS = """(table) => {
    const [header, ...rows] = [...table.rows].map((row) => [...row.cells].map((cell) => cell.textContent));
    return Object.fromEntries(header.map((title, index) => [title, rows.map((row) => row[index])]).slice(1));
}"""


def test_a_study_card_agrees_with_its_report_and_is_applied(page, cards, rng):
    page.goto(f"/#/{cards.name}/studies")
    click_button(page, "Start a comparison")
    expect(page.get_by_role("alert")).to_contain_text("No class has the 3 examples")
    for seed, label in enumerate(["ace", "king", "queen"]):
        views = [render_view(generate_card(seed), rng, frame=(200, 200)).pixels for _ in range(3)]
        cards.enrol(*views, label=label)
    click_button(page, "Start a comparison")
    click_button(page, "Read the report")
    card_columns = page.get_by_role("article").locator("table").evaluate(READ_COLUMNS)
    report_columns = page.frame_locator("iframe").locator("table").first.evaluate(READ_COLUMNS)
    assert len(card_columns) == 4
    assert card_columns == {title: report_columns.get(title) for title in card_columns}

    page.keyboard.press("Escape")
    click_button(page, "Apply the winner")
    click_button(page, "Apply")
    expect(page.get_by_role("article", name="Change of method")).to_contain_text("succeeded")


def test_the_limits_of_the_embedded_method_are_explained(page, http, cards, rng):
    page.goto(f"/#/{cards.name}/studies")
    settings = {"method": "embedded", "descriptor": "hog", "embedding": "none"}
    http.post("/v1/jobs", json={"kind": "refit", "collection": cards.name, "settings": settings})
    page.reload()
    expect(page.get_by_title("Method")).to_have_text("hog · none")

    open_tab(page, "Playground")
    expect(page.locator(".result-banner h2")).to_have_text("ace")
    expect(page.get_by_role("status").filter(has_text="framed like the examples")).to_be_visible()

    open_tab(page, "Recognise")
    page.get_by_label("Every object").check()
    choose_query(page, encode_image(generate_card(1)))
    expect(page.locator(".result-banner")).to_contain_text("there is no outline")
    choose_query(page, encode_image(render_view(generate_card(1), rng).pixels))
    expect(page.get_by_role("status").filter(has_text="framed like the examples")).to_be_visible()
