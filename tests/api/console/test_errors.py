"""Error messages do not mention curl options, routes, parameters or regular expressions."""

import re

from playwright.sync_api import expect

from tests.api.console.helpers import build_zip, choose_query, dispatch_file_event

API_TERMS = re.compile(r"curl|--data|/v1/|JSON|`")
FORMAT_PROBLEM = """async (cases) => {
    const { formatProblem } = await import("/console/messages.js");
    return cases.map(([status, code, detail]) => formatProblem(status, { code, detail }));
}"""
EXPECTED_MESSAGES = {
    (404, "not_found", "There is no collection 'a'. Create it with PUT /v1/collections/a."): (
        "This no longer exists. It may have been deleted in another window."
    ),
    (422, "invalid_input", "body.descriptor: String should match pattern '^[a-z]+$'"): (
        "The file or value is empty or not valid."
    ),
    (422, "invalid_input", "Class 'a=b. curl' has 1. Enrol more, or lower `split.views`."): (
        "Class 'a=b. curl' has 1. Enrol more."
    ),
    (413, "too_large", "The limit is 6 (UME_MAX_JOB_HOURS). Ask for fewer runs."): (
        "The limit is 6. Ask for fewer runs."
    ),
    (502, None, None): "The service is temporarily unavailable. Try again shortly.",
}


def test_an_unusable_query_is_explained(page, cards):
    page.goto(f"/#/{cards.name}/recognise")
    banner = page.locator(".result-banner.error")
    for content, expected_text in [(b"text", "not an image"), (b"", "empty"), (b"%PDF-1.7", "is a PDF")]:
        choose_query(page, content)
        expect(banner).to_contain_text(expected_text)
        expect(banner).not_to_contain_text(API_TERMS)


def test_a_skipped_file_is_explained(page, cards):
    page.goto(f"/#/{cards.name}/classes")
    dispatch_file_event(page, "drop", {"set.zip": build_zip({"cat/1.png": b"text", "cat/2.png": b""})})
    expect(page.locator(".notice li")).to_contain_text(["not an image", "empty"])
    expect(page.get_by_role("article")).not_to_contain_text(API_TERMS)


def test_a_malformed_address_is_not_found(page):
    for name in ("bad%20name", "%E0"):
        page.goto(f"/?{name}#/{name}/classes")
        expect(page.get_by_text("Nothing here")).to_be_visible()


def test_api_advice_is_removed_and_labels_are_kept(page):
    page.goto("/")
    messages = page.evaluate(FORMAT_PROBLEM, [list(case) for case in EXPECTED_MESSAGES])
    assert messages == list(EXPECTED_MESSAGES.values())
