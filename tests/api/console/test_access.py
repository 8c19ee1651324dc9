from playwright.sync_api import expect

from benchmarks.common.server import run_server
from tests.api.console.helpers import choose_query, click_button, dispatch_file_event, encode_tile

WRITE_KEY, CLASSIFY_KEY = "w" * 16, "c" * 16


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def test_keys_grant_their_access_and_a_stopped_service_is_reported(page, tmp_path):
    environment = {"UME_API_KEYS": WRITE_KEY, "UME_CLASSIFY_KEYS": CLASSIFY_KEY}
    with run_server(tmp_path, "--workers", "0", environment=environment) as server:
        page.goto(server.url)
        sign_in(page, "wrong")
        expect(page.get_by_text("does not know that key")).to_be_visible()
        sign_in(page, WRITE_KEY)
        click_button(page, "New collection")
        page.keyboard.type("tiles\n")
        dispatch_file_event(page, "drop", {"cat.png": encode_tile(0)})
        click_button(page, "Enrol")
        expect(page.get_by_text("Enrolled 1 new example")).to_be_visible()

        click_button(page, "Sign out")
        sign_in(page, CLASSIFY_KEY)
        choose_query(page, encode_tile(0))
        expect(page.locator(".result-banner h2")).to_have_text("cat")
        expect(page.locator(".tabs, .enrolments")).to_have_count(0)
    page.get_by_role("link", name="Collections").click()
    expect(page.get_by_text("The service is not responding")).to_be_visible()


def test_the_api_reference_needs_no_other_host(page):
    page.goto("/docs")
    expect(page.get_by_text("/v1/verify").first).to_be_visible()
