import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.numeric.geometry import transform_points
from service.samples import objects
from service.samples.augmentation import add_noise, render_view


@pytest.mark.parametrize("name", ["artwork", "background", "tile", "card", "label", "logo", "part"])
def test_an_image_is_fixed_by_its_seed(name):
    generate = getattr(objects, f"generate_{name}")
    assert np.array_equal(generate(1), generate(1))
    assert not np.array_equal(generate(1), generate(2))


def test_a_catalogue_has_as_many_names_as_asked():
    assert len(objects.generate_catalogue(30)) == 30


def test_cards_of_one_seed_differ_only_in_their_corner():
    rows, columns, _ = np.nonzero(objects.generate_card(1, "A") != objects.generate_card(1, "7"))
    assert max(rows.max(), columns.max()) < 100


@given(st.integers(0, 999), st.floats(0, 0.4))
def test_a_view_reports_where_it_put_the_object(seed, tilt):
    image = np.zeros((90, 140), np.uint8)
    cv2.circle(image, (100, 30), 4, 255, cv2.FILLED)
    view = render_view(image, np.random.default_rng(seed), frame=(300, 240), tilt=tilt)
    spot = cv2.moments(view.pixels)
    assert transform_points(view.transform, [[100, 30]])[0] == pytest.approx(
        np.array([spot["m10"], spot["m01"]]) / spot["m00"], abs=0.3
    )
    assert ((view.outline > -0.5) & (view.outline < (299.5, 239.5))).all()
    assert cv2.contourArea(view.outline.astype(np.float32), oriented=True) > 0


def test_noise_clips_bytes_and_not_floats(rng):
    assert add_noise(np.zeros((200, 200), np.float32), 0.3, rng).std() == pytest.approx(0.3, rel=0.02)
    assert (add_noise(np.zeros((200, 200), np.uint8), 0.3, rng) == 0).mean() == pytest.approx(0.5, abs=0.02)
