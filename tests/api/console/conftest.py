import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from service.samples.augmentation import encode_image, render_view
from service.samples.objects import generate_card
from ume_client import Client

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
FLAGS = [
    "--disable-background-networking",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
]
LOCAL_URL_PREFIXES = ("http://127.0.0.1:", "blob:", "data:")
VIEWPORT = {"width": 1280, "height": 720}
CAMERA_FRAME_SIZE = (480, 360)
FRAMES_PER_VIEW = 10  # the fake camera loops at 30 frames a second

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def camera_views():
    """What the fake camera shows in turn, by the labels of `cards`."""
    rng = np.random.default_rng(0)
    return {
        label: render_view(generate_card(seed), rng, frame=CAMERA_FRAME_SIZE, stretch=1.2)
        for seed, label in enumerate(["ace", "king"])
    }


@pytest.fixture(scope="session")
def camera_video(camera_views, tmp_path_factory):
    path = tmp_path_factory.mktemp("camera") / "video.mjpeg"
    frames = [encode_image(view.pixels, ".jpg") for view in camera_views.values()]
    path.write_bytes(b"".join(frame * FRAMES_PER_VIEW for frame in frames))
    return path


@pytest.fixture(scope="package")
def browser(camera_video):
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "install Chromium, or put its path in CHROMIUM"
        )
    with sync_playwright() as playwright:
        video_flag = f"--use-file-for-fake-video-capture={camera_video}"
        yield playwright.chromium.launch(executable_path=path, args=[*FLAGS, video_flag])


@pytest.fixture(scope="package")
def shared_page(browser, served):
    """One for all tests, as a new page starts a renderer process, which costs as much as a typical test."""
    with browser.new_context(base_url=served) as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


@pytest.fixture
def page(shared_page):
    """A blank page whose test fails on a script error, a policy violation or a request to another host."""
    page, faults = shared_page, []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: "Content Security" in message.text and faults.append(message.text),
        "request": lambda request: request.url.startswith(LOCAL_URL_PREFIXES) or faults.append(request.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    page.set_viewport_size(VIEWPORT)
    page.emulate_media(color_scheme="light", reduced_motion="no-preference")
    yield page
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    if page.url.startswith("http"):
        page.evaluate("sessionStorage.clear()")  # the console's only state
    page.goto("about:blank")
    page.unroute_all(behavior="ignoreErrors")
    assert faults == []


@pytest.fixture
def cards(served, collection):
    """A collection of three cards."""
    with Client(served) as client:
        cards = client.create_collection(collection)
        cards.enrol(generate_card(0), generate_card(1), generate_card(2), label=["ace", "king", "queen"])
        yield cards
