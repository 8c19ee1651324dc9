"""Browser actions and inputs that the console's tests share."""

import io
import re
import time
import zipfile
from datetime import datetime

import numpy as np
from playwright.sync_api import expect

from service.samples.augmentation import encode_image
from service.samples.objects import generate_tile

DISPATCH_FILE_EVENT = """([type, files]) => {
    const transfer = new DataTransfer();
    for (const [name, hex] of files) {
        const bytes = Uint8Array.from(hex.match(/../g) ?? [], (pair) => parseInt(pair, 16));
        transfer.items.add(new File([bytes], name));
    }
    const options = { dataTransfer: transfer, clipboardData: transfer, bubbles: true };
    document.body.dispatchEvent(new (type === "drop" ? DragEvent : ClipboardEvent)(type, options));
}"""
POLL_INTERVAL_MS = 10
MAX_POLL_COUNT = 3000


def click_button(scope, name):
    scope.get_by_role("button", name=name, exact=True).last.click()


def open_tab(page, title):
    page.get_by_role("link", name=title, exact=True).click()
    expect(page.locator("[aria-current]")).to_have_text(title)


def dispatch_file_event(page, event, files):
    expect(page.locator(".drop-zone, .viewer")).to_be_visible()
    page.evaluate(DISPATCH_FILE_EVENT, [event, [(name, content.hex()) for name, content in files.items()]])


def choose_query(page, content, name="query.png"):
    with page.expect_file_chooser() as chooser:
        click_button(page, "Choose an image")
    chooser.value.set_files({"name": name, "mimeType": "application/octet-stream", "buffer": content})


def add_filter(page, term):
    page.get_by_label("Filter", exact=True).fill(term)
    page.keyboard.press("Enter")


def parse_points(text):
    """Return the (corner count, 2) array of an SVG polygon's `points`."""
    return np.array(re.split("[ ,]", text), float).reshape(-1, 2)


def set_metadata(http, name, label, metadata):
    path = f"/v1/collections/{name}/classes"
    (summary,) = http.get(path, params={"label": label}).json()["classes"]
    http.patch(f"{path}/{summary['id']}", json={"metadata": metadata}).raise_for_status()


def encode_tile(seed):
    return encode_image(generate_tile(seed))


def build_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def write_tree(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


def get_class_counts(http, name):
    classes = http.get(f"/v1/collections/{name}/classes").json()["classes"]
    return {summary["label"]: summary["count"] for summary in classes}


def recreate_collection(http, name):
    """Return the new collection. `created` has a resolution of 1 s, so this waits for a later value."""
    path = f"/v1/collections/{name}"
    created = datetime.fromisoformat(http.get(path).json()["created"])
    time.sleep(max(0, created.timestamp() + 1 - time.time()))
    http.delete(path)
    return http.put(path).json()


def fail_with_problem(route, status, code, detail):
    route.fulfill(status=status, json={"status": status, "code": code, "detail": detail})


class RequestBlocker:
    """Keeps the page's matching requests pending until the test continues or fails them."""

    def __init__(self, page, method, url_pattern):
        self._page, self._routes = page, []
        page.route(
            url_pattern,
            lambda route: self._routes.append(route) if route.request.method == method else route.fallback(),
        )

    def wait_for_route(self):
        for _ in range(MAX_POLL_COUNT):
            if self._routes:
                return self._routes.pop(0)
            self._page.wait_for_timeout(POLL_INTERVAL_MS)
        raise TimeoutError("The page sent no matching request.")
