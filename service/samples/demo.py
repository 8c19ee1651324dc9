"""The files of the demonstration, by their paths."""

import numpy as np

from service.samples.augmentation import add_noise, encode_image, render_scene, render_view
from service.samples.objects import generate_background, generate_card, generate_catalogue

CLASSES = 8
VIEWS = 3  # besides the artwork: enough for a comparison to split them
FRAME = (480, 480)
TABLE = (58, 62, 70)


def generate_example_files() -> dict[str, bytes]:
    """Each object's artwork and a few views of it, in a directory named by its label."""
    rng, files = np.random.default_rng(1), {}
    for label, artwork in generate_catalogue(CLASSES).items():
        files[f"{label}/artwork.png"] = encode_image(artwork)
        for number in range(1, VIEWS + 1):
            pixels = render_view(artwork, rng, frame=FRAME, background=TABLE, stretch=1.3).pixels
            files[f"{label}/view-{number}.jpg"] = encode_image(pixels, ".jpg")
    return files


def generate_query_files() -> dict[str, bytes]:
    """A card sheared, the same in noise, a card that is not among the examples, and a cluttered scene."""
    rng, objects = np.random.default_rng(2), list(generate_catalogue(CLASSES).values())
    scene, _ = render_scene(
        [objects[index] for index in (2, 3, 6, 5)], generate_background(1, (960, 720)), rng
    )
    return {
        "sheared.png": encode_image(
            render_view(objects[0], rng, frame=FRAME, background=(225, 222, 214)).pixels
        ),
        "noisy.png": encode_image(render_view(objects[0], rng, frame=FRAME, sigma=0.3).pixels),
        "stranger.png": encode_image(render_view(generate_card(99), rng, frame=FRAME).pixels),
        "scene.jpg": encode_image(add_noise(scene, 0.02, rng), ".jpg"),
    }
