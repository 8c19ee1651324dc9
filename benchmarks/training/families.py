"""Generated objects, in families whose members differ in print, count, shading or colour."""

from collections.abc import Callable
from itertools import permutations

import cv2
import numpy as np

from benchmarks.common.datasets import Dataset
from service.numeric.types import Bytes, Floats
from service.samples import objects
from service.samples import primitives as paint
from service.samples.augmentation import get_size
from service.samples.primitives import Rng

FAMILY_SIZE, SYMBOL_FAMILY_SIZE = 6, 14
MIN_INK_DIFFERENCE = 7  # grey levels between any two channels
MAX_PICTURE_ATTEMPTS = 20
CHARACTERS = list("23456789ABEFGHKPRS")

FamilyFactory = Callable[[Bytes, Dataset], list[Bytes]]  # from a picture, which it may use


def generate_single(picture: Bytes, dataset: Dataset) -> list[Bytes]:
    seed = int(dataset.rng.integers(2**30))
    return [[picture, picture, picture, objects.generate_label(seed), objects.generate_card(seed)][seed % 5]]


def generate_marked_cards(_: Bytes, dataset: Dataset) -> list[Bytes]:
    seed = int(dataset.rng.integers(2**30))
    return [
        objects.generate_card(seed, mark)
        for mark in dataset.rng.choice(CHARACTERS, FAMILY_SIZE, replace=False)
    ]


def generate_coded(picture: Bytes, dataset: Dataset) -> list[Bytes]:
    """A panel anywhere on the design, with a code of which one character differs."""
    rng = dataset.rng
    design = picture if rng.random() < 0.6 else objects.generate_label(int(rng.integers(2**30)))
    size, length = get_size(design), int(rng.choice([1, 1, 2, 3, 4]))
    height = int(np.sqrt(size[0] * size[1]) * rng.uniform(0.16, 0.34 if length == 1 else 0.22))
    width = int(height * (0.35 + 0.6 * length))
    box = int(rng.integers(6, size[0] - width - 5)), int(rng.integers(6, size[1] - height - 5)), width, height
    colours = [paint.hsv_to_rgb(rng.random(), rng.uniform(0, 0.4), rng.uniform(0.85, 1)), objects.INK][
        :: rng.choice([1, 1, -1])
    ]
    code, position, weight = rng.choice(CHARACTERS, length), rng.integers(length), int(rng.choice([400, 700]))
    members = []
    for code[position] in rng.choice(CHARACTERS, FAMILY_SIZE, replace=False):
        members.append(design.copy())
        cv2.rectangle(members[-1], box, colours[0], cv2.FILLED)
        paint.draw_text(members[-1], "".join(code), box, colours[1], weight)
    return members


def generate_colourways(picture: Bytes, dataset: Dataset) -> list[Bytes]:
    """Hues rotated in steps, over all of a colourful design or only in its saturated parts."""
    rng = dataset.rng
    design = picture if picture.std(axis=2).mean() > 14 else objects.generate_label(int(rng.integers(2**30)))
    hsv, members = cv2.cvtColor(design, cv2.COLOR_RGB2HSV_FULL), []
    is_changed = hsv[..., 1] >= rng.choice([0, 0, np.percentile(hsv[..., 1], 70)])
    for step in range(4):
        rotated = hsv.copy()
        rotated[..., 0] += is_changed * np.uint8(64 * step)
        members.append(np.asarray(cv2.cvtColor(rotated, cv2.COLOR_HSV2RGB_FULL), np.uint8))
    if rng.random() < 0.5:
        members = [
            members[0],
            *(design[..., order].copy() for order in ([1, 2, 0], [2, 0, 1], [2, 1, 0], [0, 2, 1])),
        ]
    return members


def generate_ink_swaps(picture: Bytes, dataset: Dataset) -> list[Bytes]:
    """A colourful picture, printed with its inks exchanged in every way."""
    for _ in range(MAX_PICTURE_ATTEMPTS):
        if np.abs(picture - np.roll(picture, 1, axis=2).astype(int)).mean((0, 1)).min() >= MIN_INK_DIFFERENCE:
            break
        picture = dataset.load_background(get_size(picture))
    return [picture[..., order].copy() for order in dataset.rng.permutation(list(permutations(range(3))))]


def generate_monograms(_: Bytes, dataset: Dataset) -> list[Bytes]:
    """A few letters in one ink on white, of which one differs."""
    rng, members = dataset.rng, []
    letters, ink = (
        rng.choice(CHARACTERS, rng.integers(2, 5)),
        paint.hsv_to_rgb(rng.random(), 0.8 * rng.integers(2), rng.uniform(0, 0.5)),
    )
    corners = rng.permutation([(30, 30), (170, 30), (30, 190), (170, 190)]) + rng.integers(-20, 20, (4, 2))
    weight = int(rng.choice([400, 700]))
    for _letter in range(FAMILY_SIZE):
        letters[rng.integers(len(letters))] = rng.choice(CHARACTERS)
        canvas = paint.create_canvas((340, 370), objects.WHITE)
        for letter, (x, y) in zip(letters, corners.tolist(), strict=False):
            paint.draw_text(canvas, letter, (x, y, 140, 150), ink, weight)
        members.append(canvas)
    return list({each.tobytes(): each for each in members}.values())


def generate_shared_layout(picture: Bytes, dataset: Dataset) -> list[Bytes]:
    """One frame and heading around different pictures."""
    rng, members = dataset.rng, []
    design = picture if rng.random() < 0.3 else objects.generate_card(int(rng.integers(2**30)))
    size = np.array(get_size(design))
    window = (size * rng.uniform(0.4, 0.85, 2)).astype(int)
    left, top = ((size - window) * rng.uniform(0.1, 0.9, 2)).astype(int)
    for _ in range(4):
        members.append(design.copy())
        members[-1][top : top + window[1], left : left + window[0]] = dataset.load_background(
            tuple(window.tolist())
        )
    return members


def generate_series(picture: Bytes, dataset: Dataset) -> list[Bytes]:
    """Like a currency or a product range: one layout, with another picture, tint and name on each member."""
    rng, members = dataset.rng, generate_shared_layout(picture, dataset)
    size, contrast = np.array(get_size(members[0])), rng.uniform(0.5, 1)
    left, top = (size * rng.uniform(0.02, 0.5, 2)).astype(int).tolist()
    for index, member in enumerate(members):
        tint = np.array(paint.hsv_to_rgb(rng.random(), rng.uniform(0, 0.45), 1)) / 255
        members[index] = ((255 - contrast * (255 - member)) * tint).astype(np.uint8)
        box = left, top, int(0.45 * size[0]), int(0.16 * size[1])
        paint.draw_text(members[index], paint.generate_word(rng, 2), box, objects.INK, 700)
    return members


def generate_documents(_: Bytes, dataset: Dataset) -> list[Bytes]:
    """Lines of small text on blank paper, such as business cards. Siblings share only a heading."""
    rng, heading = dataset.rng, _draw_heading(dataset.rng)
    line_height, left = int(rng.integers(14, 26)), int(rng.integers(20, 150))
    members = [heading.copy() for _ in range(rng.integers(1, 4))]
    for member in members:
        for top in range(110, 250 - line_height, line_height + 4):
            text = " ".join(paint.generate_word(rng, 2) for _ in range(rng.integers(1, 5)))
            paint.draw_text(member, text, (left, top, 300, line_height), objects.INK)
    return members


def _draw_heading(rng: Rng) -> Bytes:
    canvas = paint.create_canvas((460, 270), paint.hsv_to_rgb(rng.random(), rng.uniform(0, 0.15), 0.97))
    left, logo = rng.integers(10, 290), objects.generate_logo(int(rng.integers(2**30)))
    window = canvas[10:100, left : left + 158]
    np.minimum(window, cv2.resize(logo, (158, 90), interpolation=cv2.INTER_AREA), out=window)
    return canvas


def generate_symbol_cards(_: Bytes, dataset: Dataset, grid_fraction: float = 0.4) -> list[Bytes]:
    """Blank cards whose symbols differ in one of count, shape, fill and ink from another member's."""
    rng, hue = dataset.rng, dataset.rng.random()
    is_grid, paper = (
        rng.random() < grid_fraction,
        paint.hsv_to_rgb(rng.random(), rng.uniform(0, 0.08), rng.uniform(0.85, 1)),
    )
    radii = (28, 32) if is_grid else (rng.uniform(55, 95), 44)
    shapes = [_generate_symbol(rng) * radii for _ in range(3)]
    hue_step = rng.uniform(0.2, 0.35)
    inks = [
        paint.hsv_to_rgb(hue + each * hue_step, rng.uniform(0.5, 1), rng.uniform(0.3, 0.8))
        for each in range(3)
    ]
    slots = [(75, 85), (205, 335), (205, 85), (75, 335), (140, 210), (75, 210), (205, 210), (140, 140)]
    variants = [tuple(rng.integers(3, size=4))]
    while len(variants) < SYMBOL_FAMILY_SIZE:
        variant = list(variants[rng.integers(len(variants))])
        variant[rng.choice([0, 1, 3] if is_grid else [0, 1, 2, 2, 3])] = rng.integers(3)
        variants += [tuple(variant)] * (tuple(variant) not in variants)
    first_count, line_width, hatch_period, members = (
        int(rng.integers(2, 6)),
        int(rng.integers(2, 7)),
        rng.integers(3, 7),
        [],
    )
    for extra, shape, fill, ink in (variants[each] for each in rng.permutation(len(variants))):
        centres = (
            slots[: first_count + extra]
            if is_grid
            else [(140, 210 + 120 * (n - extra / 2)) for n in range(extra + 1)]
        )
        polygons = [np.rint(shapes[shape] + centre).astype(np.int32) for centre in centres]
        canvas = paint.create_canvas((280, 420), paper)
        if is_grid or fill:
            cv2.fillPoly(canvas, polygons, inks[ink], cv2.LINE_AA)
        if fill == 1 and not is_grid:
            canvas[:, np.arange(280) % hatch_period > 0] = paper
        cv2.polylines(canvas, polygons, True, inks[ink], line_width, cv2.LINE_AA)
        if is_grid:
            paint.draw_text(canvas, str(len(centres)), (6, 8, 30, 44), inks[ink])
        members.append(canvas)
    return members


def generate_counts(_: Bytes, dataset: Dataset) -> list[Bytes]:
    """Blank cards with one to three copies of a symbol."""
    rng = dataset.rng
    symbol, ink = (
        _generate_symbol(rng) * (rng.uniform(45, 95), rng.uniform(28, 44)),
        paint.hsv_to_rgb(rng.random(), 0.8, rng.uniform(0.2, 0.8)),
    )
    spacing, thickness, members = rng.uniform(105, 135), int(rng.choice([cv2.FILLED, 4])), []
    for count in rng.permutation(3) + 1:
        members.append(paint.create_canvas((280, 420), objects.PAPER))
        polygons = [
            np.rint(symbol + np.array([140, 210 + spacing * (n - (count - 1) / 2)])).astype(np.int32)
            for n in range(count)
        ]
        cv2.drawContours(members[-1], polygons, -1, ink, thickness, cv2.LINE_AA)
    return members


def _generate_symbol(rng: Rng) -> Floats:
    """A closed curve of about unit radius, from a few random harmonics."""
    angles, harmonics = np.linspace(0, 2 * np.pi, 48, endpoint=False), np.arange(3, 6)[:, None]
    radius = 1 + (rng.uniform(0, 0.16, (3, 1)) * np.cos(harmonics * angles + rng.uniform(0, 7, (3, 1)))).sum(
        0
    )
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles)])


FACTORIES: dict[str, tuple[FamilyFactory, int]] = {  # with the number of families in one collection
    "single": (generate_single, 20),
    "marked": (generate_marked_cards, 4),
    "coded": (generate_coded, 4),
    "colourways": (generate_colourways, 5),
    "inks": (generate_ink_swaps, 5),
    "monograms": (generate_monograms, 5),
    "counts": (generate_counts, 3),
    "layout": (generate_shared_layout, 5),
    "series": (generate_series, 5),
    "documents": (generate_documents, 9),
    "symbols": (generate_symbol_cards, 2),
}
