"""Annotation, thumbnails, and PNG and JPEG encoding."""

import zlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import cv2
import imagecodecs
import numpy as np

from service.imaging.image import DecodedImage
from service.imaging.resize import downscale_image
from service.imaging.roi import to_pixel_coordinates
from service.numeric.types import Array, Bytes, Floats

Colour = tuple[int, int, int]

_COLOURS = ((0, 230, 118), (255, 214, 0), (64, 196, 255), (255, 128, 171), (255, 171, 64), (179, 157, 255))
_TEXT_COLOUR = (16, 16, 16)
_MAX_LABEL_LENGTH = 48
_CJK_FONTS = (  # OpenCV's own font lacks Chinese, Japanese and Korean
    "/usr/share/fonts/truetype/wqy/wqy-microhei.ttc",
    "/usr/share/fonts/opentype/noto/NotoSansCJK-Regular.ttc",
    "/System/Library/Fonts/Supplemental/Arial Unicode.ttf",
)
_MAX_JPEG_SIDE = 65_500  # the format's limit


def draw_outlines(image: DecodedImage, outlines: Iterable[tuple[str, Floats]]) -> DecodedImage:
    """Draw each (label, (N, 2) outline in upload coordinates) on an RGB copy, coloured by label."""
    pixels = _flatten_mask(image)
    canvas = pixels.repeat(3 // pixels.shape[2], axis=2)
    side = max(canvas.shape)
    polygons = [
        (
            label,
            np.rint(to_pixel_coordinates(image, np.asarray(outline)).clip(-8 * side, 8 * side)).astype(
                np.int32
            ),
        )
        for label, outline in outlines
    ]
    line_width = max(2, side // 350)
    for label, corners in polygons:
        cv2.polylines(canvas, [corners], True, _TEXT_COLOUR, line_width + 2, cv2.LINE_AA)
        cv2.polylines(canvas, [corners], True, _get_label_colour(label), line_width, cv2.LINE_AA)
    for label, corners in polygons:  # last, so that no outline crosses a label
        _draw_label(canvas, label, corners[corners[:, 1].argmin()], max(13, side // 55))
    return DecodedImage(canvas, None, image.size)


def create_thumbnail(image: DecodedImage, side: int = 160) -> DecodedImage:
    return downscale_image(image, max(image.pixels.shape[:2]) / side)


def encode_png(image: DecodedImage) -> bytes:
    """A PNG file, with any mask as its alpha."""
    pixels = image.to_uint8()
    return bytes(imagecodecs.png_encode(pixels if image.mask is None else np.dstack([pixels, image.mask])))


def encode_jpeg(image: DecodedImage, quality: int = 90) -> bytes:
    return bytes(
        imagecodecs.jpeg8_encode(_flatten_mask(create_thumbnail(image, _MAX_JPEG_SIDE)), level=quality)
    )


def _flatten_mask(image: DecodedImage) -> Bytes:
    """Return uint8 pixels, lightened outside the mask so that a dark object on transparency is visible."""
    pixels = image.to_uint8()
    return pixels if image.mask is None else np.where(image.mask[..., None], pixels, pixels // 3 + 170)


def _get_label_colour(label: str) -> Colour:
    return _COLOURS[zlib.crc32(label.encode(errors="replace")) % len(_COLOURS)]


def _load_font() -> cv2.FontFace:
    _register_cjk_font()
    return cv2.FontFace("sans")


@cache
def _register_cjk_font() -> bool:
    return any(Path(path).exists() and cv2.FontFace.setBuiltinFont("uni", path) for path in _CJK_FONTS)


def _draw_label(canvas: Bytes, label: str, anchor: Array, height: int) -> None:
    text = "".join(character if character.isprintable() else " " for character in label)
    if len(text) > _MAX_LABEL_LENGTH:
        text = text[: _MAX_LABEL_LENGTH - 1] + "…"
    font, padding = _load_font(), height // 3
    size = np.array([cv2.getTextSize((0, 0), text, (0, 0), font, height)[2], height]) + 2 * padding
    max_position = np.maximum(np.array(canvas.shape[1::-1]) - size, 0)
    left, top = np.clip(anchor - size // (2, 1), 0, max_position).tolist()
    cv2.rectangle(canvas, (left, top, *size.tolist()), _get_label_colour(label), cv2.FILLED)
    cv2.putText(canvas, text, (left + padding, top + padding + height * 5 // 6), _TEXT_COLOUR, font, height)
