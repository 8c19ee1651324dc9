"""Fixed-length global descriptors of an image."""

from collections.abc import Callable, Iterable

import cv2
import numpy as np

from service.imaging.image import DecodedImage
from service.numeric.types import Bytes, Floats
from service.recognition.embedded.descriptors.binary import compute_brisk, compute_lbp
from service.recognition.embedded.descriptors.gradient import compute_eoh, compute_hog, compute_surf
from service.ume.moments import compute_moments
from service.ume.subspaces import compute_column_space, compute_projection

SIDE = 128
LENGTHS = {"hog": 1764, "eoh": 128, "lbp": 944, "brisk": 2048, "surf": 2304, "ume": 1275, "colour": 512}
_UME_LEVELS = 50


def compute_ume(grey: Bytes) -> Floats:
    """The upper triangle of the plain UME's projection, scaled to keep Frobenius distances. Length 1275."""
    rows, columns = np.triu_indices(_UME_LEVELS)
    matrix = compute_projection(compute_column_space(compute_moments(grey, _UME_LEVELS)))
    return matrix[rows, columns] * np.where(rows == columns, 1, np.sqrt(2))


def compute_colour_histogram(rgb: Bytes) -> Floats:
    """The joint histogram of red, green and blue in 8 steps each. Length 512."""
    return np.sqrt(np.ravel(cv2.calcHist([rgb], [0, 1, 2], None, [8] * 3, [0, 256] * 3)))


_GREY_DESCRIPTORS: dict[str, Callable[[Bytes], Floats]] = {
    "hog": compute_hog,
    "eoh": compute_eoh,
    "lbp": compute_lbp,
    "brisk": compute_brisk,
    "surf": compute_surf,
    "ume": compute_ume,
}


def split_descriptor_names(descriptors: Iterable[str]) -> list[str]:
    """The single descriptors named in such names as `hog` and `lbp+brisk`, once each."""
    return list(dict.fromkeys(part for name in descriptors for part in name.split("+")))


def get_descriptor_length(descriptor: str) -> int:
    return sum(LENGTHS[part] for part in split_descriptor_names([descriptor]))


def compute_descriptors(image: DecodedImage, parts: Iterable[str]) -> list[Floats]:
    """Each descriptor at unit length, in half precision: the form in which descriptors are stored."""
    rgb = resize_to_square(image)
    grey = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)
    vectors = (
        compute_colour_histogram(rgb) if part == "colour" else _GREY_DESCRIPTORS[part](grey) for part in parts
    )
    return [(vector / (np.linalg.norm(vector) or 1)).astype(np.float16) for vector in vectors]


def resize_to_square(image: DecodedImage) -> Bytes:
    """Return (128, 128, 3) RGB pixels. A masked image is cropped to its mask and filled with mid-grey."""
    pixels = image.to_uint8()
    if image.mask is not None and image.mask.any():
        left, top, width, height = cv2.boundingRect(image.mask)
        pixels = np.where(image.mask[..., None], pixels, np.uint8(128))[
            top : top + height, left : left + width
        ]
    is_downscaling = max(pixels.shape[:2]) > SIDE
    resized = cv2.resize(
        pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA if is_downscaling else cv2.INTER_LINEAR
    )
    return np.asarray(resized if resized.ndim == 3 else cv2.cvtColor(resized, cv2.COLOR_GRAY2RGB), np.uint8)
