"""Synthetic objects and backgrounds. Each is a (height, width, 3) RGB array determined by its seed."""

from collections.abc import Callable
from itertools import cycle, islice

import cv2
import numpy as np

from service.numeric.types import Bytes
from service.samples import primitives
from service.samples.primitives import Rng, Size

WHITE, PAPER, INK = (255, 255, 255), (248, 243, 230), (28, 28, 36)


def generate_artwork(seed: int, size: Size = (400, 300)) -> Bytes:
    """Overlapping textured shapes of all sizes, which have much of a photograph's statistics."""
    return _draw_collage(np.random.default_rng([1, seed]), size, shapes=70, radii=(0.02, 0.3))


def generate_background(seed: int, size: Size = (640, 480)) -> Bytes:
    """A cluttered background."""
    return _draw_collage(np.random.default_rng([2, seed]), size, shapes=220, radii=(0.01, 0.16))


def generate_tile(seed: int) -> Bytes:
    """One of an unlimited supply of distinct 128×128 images, each made in under a millisecond."""
    rng = np.random.default_rng([3, seed])
    canvas = (
        (140 + 45 * primitives.generate_smooth_noise(rng, (128, 128), 5, channels=3))
        .clip(30, 250)
        .astype(np.uint8)
    )
    primitives.scatter_shapes(canvas, rng, 8, (0.08, 0.25))
    return canvas


def generate_card(seed: int, mark: str | None = None) -> Bytes:
    """A 300×420 trading card. Cards of one seed differ only in `mark`, a short text in one corner."""
    rng = np.random.default_rng([4, seed])
    hue = _compute_hue(seed)
    canvas = primitives.create_canvas((300, 420), primitives.hsv_to_rgb(hue, 0.75, 0.6))
    canvas[84:320, 16:284] = _draw_landscape(rng, (268, 236))
    primitives.draw_text(canvas, _generate_name(seed).upper(), (104, 26, 180, 36), PAPER)
    cv2.rectangle(canvas, (16, 332, 268, 72), PAPER, cv2.FILLED)
    for top in (342, 370):
        primitives.draw_text(
            canvas, " ".join(primitives.generate_word(rng, 2) for _ in range(4)), (26, top, 248, 22), INK, 400
        )
    cv2.circle(canvas, (54, 54), 44, PAPER, cv2.FILLED, cv2.LINE_AA)
    primitives.draw_text(canvas, mark or str(rng.integers(1, 10)), (20, 18, 68, 72), INK, 700)
    return canvas


def generate_label(seed: int) -> Bytes:
    """A 480×280 product label."""
    rng = np.random.default_rng([5, seed])
    hue = _compute_hue(seed)
    dark = primitives.hsv_to_rgb(hue, 0.8, 0.45)
    canvas = primitives.create_canvas((480, 280), dark)
    canvas[10:-10, 10:-10] = primitives.hsv_to_rgb(hue + 0.1, 0.25, 0.97)
    image_left, text_left = (24, 222) if rng.random() < 0.5 else (276, 26)
    canvas[24:256, image_left : image_left + 180] = _draw_landscape(rng, (180, 232))
    primitives.draw_text(canvas, _generate_name(seed).title(), (text_left, 40, 232, 60), dark, 800)
    cv2.rectangle(canvas, (text_left, 118, 232, 44), primitives.hsv_to_rgb(hue + 0.5, 0.75, 0.75), cv2.FILLED)
    primitives.draw_text(
        canvas, primitives.generate_word(rng, 4).upper(), (text_left + 10, 126, 212, 28), WHITE
    )
    primitives.draw_text(
        canvas, f"No. {rng.integers(10, 99)} · {rng.integers(2, 19) * 50} g", (text_left, 196, 232, 34), INK
    )
    return canvas


def generate_logo(seed: int) -> Bytes:
    """An emblem and a short word in one colour on white, 420×240."""
    rng = np.random.default_rng([6, seed])
    canvas, colour = (
        primitives.create_canvas((420, 240), WHITE),
        primitives.hsv_to_rgb(rng.random(), 0.9, rng.uniform(0.1, 0.5)),
    )
    emblem = primitives.generate_star_polygon(rng, np.array([95, 120]), 85, int(rng.integers(5, 9)))
    cv2.fillPoly(canvas, [emblem], colour, cv2.LINE_AA)
    cv2.circle(
        canvas, (rng.integers(-14, 15, 2) + np.array([95, 120])).tolist(), 17, WHITE, cv2.FILLED, cv2.LINE_AA
    )
    letters = "".join(rng.choice(list("ACDEFGHJKLMNPRSTUVYZ"), 3, replace=False))
    primitives.draw_text(canvas, letters, (190, int(rng.integers(30, 100)), 215, 110), colour, 800)
    return canvas


def generate_part(seed: int) -> Bytes:
    """A flat metal bracket with holes and no texture, on white, 360×280."""
    rng = np.random.default_rng([7, seed])
    canvas, shade = primitives.create_canvas((360, 280), WHITE), int(rng.integers(70, 150))
    outline = primitives.generate_star_polygon(rng, np.zeros(2), 130, int(rng.integers(7, 13))) * (1.3, 1) + (
        180,
        140,
    )
    cv2.fillPoly(canvas, [outline.astype(np.int32)], (shade, shade + 4, shade + 10), cv2.LINE_AA)
    for centre in primitives.generate_star_polygon(rng, np.array([180, 140]), 50, 3)[
        : rng.integers(1, 4)
    ].tolist():
        cv2.circle(canvas, centre, int(rng.integers(9, 18)), WHITE, cv2.FILLED, cv2.LINE_AA)
    return canvas


def generate_catalogue(count: int) -> dict[str, Bytes]:
    """Cards, labels and logos by name. A longer catalogue starts with the shorter one."""
    generators: dict[str, Callable[[int], Bytes]] = {
        "card": generate_card,
        "label": generate_label,
        "logo": generate_logo,
    }
    kinds = islice(cycle(("card", "label", "card", "label", "logo")), count)
    return {
        f"{kind}-{seed if kind == 'logo' else _generate_name(seed)}": generators[kind](seed)
        for seed, kind in enumerate(kinds)
    }


def _generate_name(seed: int) -> str:
    """A word that differs for each of the first 17,576 seeds."""
    count = len(primitives.SYLLABLES)
    digits = np.unravel_index((seed + 1) * 4967 % count**3, (count,) * 3)
    return "".join(primitives.SYLLABLES[digit] for digit in digits)


def _compute_hue(seed: int) -> float:
    return 0.95 + 0.618 * seed  # golden-ratio steps give consecutive seeds distant hues


def _draw_collage(rng: Rng, size: Size, shapes: int, radii: tuple[float, float]) -> Bytes:
    canvas = (
        (128 + 40 * primitives.generate_smooth_noise(rng, size, 4, channels=3)).clip(0, 255).astype(np.uint8)
    )
    primitives.scatter_shapes(canvas, rng, shapes, radii)
    return (
        (canvas * np.float32(0.85) + 22 * (1 + primitives.generate_fractal_noise(rng, size)))
        .clip(8, 255)
        .astype(np.uint8)
    )


def _draw_landscape(rng: Rng, size: Size) -> Bytes:
    """A sky with a sun and stars over ridges of hills with trees."""
    (width, height), hue = size, rng.random()
    sky = np.linspace(primitives.hsv_to_rgb(hue, 0.7, 0.6), primitives.hsv_to_rgb(hue + 0.2, 0.35, 1), height)
    canvas = sky[:, None].repeat(width, axis=1).astype(np.uint8)
    for star in (rng.random((14, 2)) * (width, height / 2)).astype(int).tolist():
        cv2.circle(canvas, star, int(rng.integers(1, 4)), PAPER, cv2.FILLED, cv2.LINE_AA)
    sun = (rng.uniform(0.15, (0.85, 0.35)) * size).astype(int).tolist()
    cv2.circle(
        canvas,
        sun,
        int(rng.integers(16, 34)),
        primitives.hsv_to_rgb(rng.uniform(0, 0.17), 0.6, 1),
        -1,
        cv2.LINE_AA,
    )
    for depth in np.linspace(0, 1, 4):
        colour = primitives.hsv_to_rgb(hue + 0.45 + 0.15 * depth, 0.35 + 0.4 * depth, 0.85 - 0.6 * depth)
        levels = 0.45 + 0.4 * depth + rng.uniform(-0.13, 0.13, 7)
        ridge = (np.column_stack([np.linspace(0, 1, 7), levels]) * size).astype(np.int32)
        cv2.fillPoly(canvas, [np.vstack([ridge, [size, (0, height)]]).astype(np.int32)], colour, cv2.LINE_AA)
        for foot in ridge[rng.random(7) < 0.5 * depth]:
            tree = foot + np.array([[-9, 6], [9, 6], [0, -rng.integers(22, 44)]])
            cv2.fillPoly(canvas, [tree.astype(np.int32)], colour, cv2.LINE_AA)
    return (canvas + 7 * primitives.generate_fractal_noise(rng, size)).clip(0, 255).astype(np.uint8)
