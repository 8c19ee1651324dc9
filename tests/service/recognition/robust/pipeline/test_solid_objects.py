import cv2
import numpy as np
import pytest

from service.samples.augmentation import render_view
from service.samples.objects import generate_artwork, generate_card


def render_cylinder(seed, degrees):
    return wrap_cylinder(generate_artwork(seed, (540, 170)) // 4 * 3 + 60, degrees)


def wrap_cylinder(wrapper, degrees):
    """A printed cylinder on black, turned about its axis."""
    around = (np.degrees(np.arcsin(np.linspace(-1, 1, 150))) + degrees) % 360 * 1.5
    x, y = np.meshgrid(around.astype(np.float32), np.arange(170, dtype=np.float32))
    return np.pad(
        cv2.remap(wrapper, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP), [(20, 20), (30, 30), (0, 0)]
    )


@pytest.fixture(scope="module")
def cylinders(build_collection):
    return build_collection(
        [(str(seed), render_cylinder(seed, degrees)) for seed in range(3) for degrees in range(0, 360, 30)]
    )


@pytest.mark.parametrize("degrees", [10, 104, 227])
def test_views_between_the_examples_are_recognised(cylinders, degrees):
    assert [cylinders.predict(render_cylinder(seed, degrees)) for seed in range(3)] == list("012")


def test_other_solids_of_the_same_shape_are_unknown(cylinders):
    assert {cylinders.predict(render_cylinder(seed, 15)) for seed in range(20, 26)} == {"unknown"}


def test_several_examples_of_a_flat_object_do_not_relax_the_check(build_collection, rng):
    collection = build_collection(
        [("3", render_view(generate_card(0, "3"), rng, sigma=0.03, tilt=0.15).pixels) for _ in range(6)]
    )
    assert collection.predict(render_view(generate_card(0, "3"), rng).pixels) == "3"
    assert collection.predict(render_view(generate_card(0, "8"), rng).pixels) == "unknown"


def test_a_symmetric_solid_is_recognised_from_its_other_side(build_collection):
    def render_symmetric_cylinder(degrees):
        half = generate_artwork(0, (270, 170)) // 4 * 3 + 60
        return wrap_cylinder(np.hstack([half, half[:, ::-1]]), degrees)

    collection = build_collection(
        [("0", render_symmetric_cylinder(degrees)) for degrees in range(0, 181, 10)]
    )
    assert collection.predict(render_symmetric_cylinder(270)) == "0"
