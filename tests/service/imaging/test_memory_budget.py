import struct
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest

from service.cancellation import RequestCancelledError, cancellation_event
from service.errors import TooLargeError
from service.imaging.decoding import decode_image
from service.imaging.limits import Limits
from service.imaging.memory_budget import MemoryBudget
from tests.support.image_files import COLOUR_FILES, build_png_with_declared_size, encode_with_pillow

PIXELS = np.zeros((600, 800, 3), np.uint8)
PNG = encode_with_pillow(PIXELS, "PNG")


@pytest.fixture
def budget(monkeypatch):
    """A budget that fits one decode of `PNG`, and not a second beside its result."""
    monkeypatch.setattr("service.imaging.admission.MAX_UNRESERVED_BYTES", 100_000)
    return MemoryBudget(3 * PIXELS.nbytes)


def decode_in_request(budget, file, event=None):
    cancellation_event.set(event)
    with budget.track_request():
        return decode_image(file, Limits()).size


@pytest.mark.parametrize("name", COLOUR_FILES)
def test_every_format_obeys_the_memory_limit(name):
    with pytest.raises(TooLargeError, match="memory than the limit of 100 bytes"):
        decode_image(COLOUR_FILES[name](PIXELS[:64, :64].copy()), Limits(max_decoding_bytes=100))


def test_the_default_memory_limit_is_checked_from_the_header():
    with pytest.raises(TooLargeError, match="memory"):
        decode_image(build_png_with_declared_size(15_000, 15_000, bit_depth=16), Limits())


def test_a_baseline_jpeg_is_reduced_to_fit_and_a_progressive_one_cannot_be():
    limits = Limits(max_decoding_bytes=PIXELS.nbytes * 9 // 20)
    image = decode_image(encode_with_pillow(PIXELS, "JPEG"), limits)
    assert (image.size, image.pixels.shape) == ((800, 600), (150, 200, 3))
    with pytest.raises(TooLargeError, match="baseline JPEG"):
        decode_image(encode_with_pillow(PIXELS, "JPEG", progressive=True), limits)


def test_a_deep_transparent_query_peaks_near_its_sample_size():
    samples = np.zeros((600, 800, 4), np.uint16)
    samples[100:500, 100:700] = 50_000
    file = imagecodecs.png_encode(samples, level=1)
    tracemalloc.start()
    decode_image(file, Limits(), side=100)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 1.4 * samples.nbytes


def test_a_large_decode_waits_for_the_budget_and_a_small_one_does_not(budget):
    with ThreadPoolExecutor(2) as pool:
        with budget.track_request():
            for _ in range(2):  # a request never waits for its own reservation
                decode_image(PNG, Limits())
            waiting = pool.submit(decode_in_request, budget, PNG)
            small = pool.submit(decode_in_request, budget, encode_with_pillow(PIXELS[:9, :9], "PNG"))
            assert small.result(10) == (9, 9)
            with pytest.raises(TimeoutError):
                waiting.result(0.1)
        assert waiting.result(10) == (800, 600)


def test_a_cancelled_request_stops_waiting(budget):
    event = threading.Event()
    with ThreadPoolExecutor(1) as pool, budget.track_request():
        decode_image(PNG, Limits())
        waiting = pool.submit(decode_in_request, budget, PNG, event)
        event.set()
        assert isinstance(waiting.exception(10), RequestCancelledError)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_200_megapixel_jpeg_is_decoded_reduced():
    # A uniform image's scan is a repetition of one byte-aligned pattern, which spares encoding it in full.
    tile = encode_with_pillow(np.full((8, 32), 128, np.uint8), "JPEG")
    head, pattern = tile[:-5], tile[-5:-2]
    head = head.replace(struct.pack(">BHH", 8, 8, 32), struct.pack(">BHH", 8, 12_240, 16_320))
    image = decode_image(head + pattern * (12_240 * 16_320 // 256) + tile[-2:], Limits(), side=1000)
    assert (image.size, image.pixels.shape) == ((16_320, 12_240), (765, 1020, 1))
    assert (image.pixels == 128).all()
