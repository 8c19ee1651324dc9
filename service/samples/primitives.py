"""Drawing primitives for the sample images: colours, textures, shapes and lettering."""

import colorsys

import cv2
import numpy as np

from service.numeric.types import Array, Bytes, Floats

Rng = np.random.Generator
Size = tuple[int, int]  # width, height
Colour = tuple[int, int, int]

SYLLABLES = "al be bri ca dor el fen go ha iv jo ka lu mar no or pa qui ro sa tel ur va wen ya zo".split()  # noqa: SIM905


def hsv_to_rgb(hue: float, saturation: float, value: float) -> Colour:
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, saturation, value))
    return red, green, blue


def sample_colour(rng: Rng) -> Colour:
    return hsv_to_rgb(rng.random(), rng.uniform(0.15, 0.85), rng.uniform(0.2, 1))


def create_canvas(size: Size, fill: Colour) -> Bytes:
    return np.tile(np.array([[fill] * size[0]], np.uint8), (size[1], 1, 1))


def generate_smooth_noise(rng: Rng, size: Size, cells: int, channels: int = 1) -> Floats:
    """Return (height, width, channels) bicubic value noise, with `cells` cells along the longer side."""
    column_count, row_count = (max(2, round(cells * side / max(size))) for side in size)
    coarse = rng.standard_normal((row_count, column_count, channels), np.float32)
    return np.atleast_3d(cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC))


def generate_fractal_noise(rng: Rng, size: Size) -> Floats:
    """Return (height, width, 1) value noise in five octaves, with a power-law spectrum."""
    return np.asarray(
        sum(generate_smooth_noise(rng, size, cells) * cells**-0.3 for cells in (5, 12, 30, 70, 150))
    )


def generate_star_polygon(rng: Rng, centre: Array, radius: float, corners: int) -> Array:
    """The corners of a random star-shaped polygon."""
    angles = 2 * np.pi * (rng.random() + (np.arange(corners) + rng.uniform(-0.3, 0.3, corners)) / corners)
    radii = radius * rng.uniform(0.5, 1, corners)
    return np.rint(centre + (radii * [np.cos(angles), np.sin(angles)]).T).astype(np.int32)


def scatter_shapes(canvas: Bytes, rng: Rng, count: int, radii: tuple[float, float]) -> None:
    """Draw discs, rings, strokes and polygons, largest first. `radii` are fractions of the canvas size."""
    height, width = canvas.shape[:2]
    for fraction in np.geomspace(radii[1], radii[0], count):
        radius, centre = max(2, int(fraction * np.sqrt(width * height))), rng.random(2) * (width, height)
        colour, kind, thickness = sample_colour(rng), rng.integers(5), 1 + radius // 5
        if kind < 2:
            axes = radius, int(radius * rng.uniform(0.4, 1))
            box = centre.tolist(), (2 * axes[0], 2 * axes[1]), rng.uniform(0, 180)
            cv2.ellipse(canvas, box, colour, thickness if kind else cv2.FILLED, cv2.LINE_AA)
        elif kind == 2:
            cv2.polylines(
                canvas,
                [generate_star_polygon(rng, centre, 1.5 * radius, 4)],
                False,
                colour,
                thickness,
                cv2.LINE_AA,
            )
        else:
            cv2.fillPoly(
                canvas,
                [generate_star_polygon(rng, centre, 1.3 * radius, int(rng.integers(3, 8)))],
                colour,
                cv2.LINE_AA,
            )


def generate_word(rng: Rng, syllables: int = 3) -> str:
    return "".join(rng.choice(SYLLABLES, syllables))


def draw_text(
    canvas: Bytes, text: str, box: tuple[int, int, int, int], colour: Colour, weight: int = 600
) -> None:
    """Centre one line of text in the box (x, y, width, height), as large as fits."""
    x, y, width, height = box
    font = cv2.FontFace("sans")
    natural_width = cv2.getTextSize((0, 0), text, (0, 0), font, height, weight)[2]
    size = min(height, height * width // natural_width)
    origin = x + (width - natural_width * size // height) // 2, y + height // 2 + size * 3 // 8
    cv2.putText(canvas, text, origin, colour, font, size, weight)
