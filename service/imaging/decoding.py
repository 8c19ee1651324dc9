"""Decodes an upload to an upright sRGB image with normalised sample values and a mask from its alpha."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from service.cancellation import RequestCancelledError
from service.errors import InvalidInputError, ServiceError, UnsupportedFormatError
from service.imaging import codecs
from service.imaging.admission import Admission
from service.imaging.colour_profiles import convert_to_srgb
from service.imaging.image import DecodedImage
from service.imaging.limits import Limits
from service.imaging.resize import compute_downscale_factor, downscale_image, threshold_mask
from service.numeric.types import Array, Bytes

_RETAINED_COPIES = 2  # the decoded image, and one copy in its caller
_WHITE_LEVELS = (1, 255, 65535)
_FLOAT_HEADROOM = 8  # unclipped noise may exceed the white level by this factor
_ORIENTATION_TRANSFORMS: dict[int, Callable[[Array], Array]] = {
    2: lambda pixels: cv2.flip(pixels, 1),
    3: lambda pixels: cv2.rotate(pixels, cv2.ROTATE_180),
    4: lambda pixels: cv2.flip(pixels, 0),
    5: cv2.transpose,
    6: lambda pixels: cv2.rotate(pixels, cv2.ROTATE_90_CLOCKWISE),
    7: lambda pixels: cv2.flip(cv2.transpose(pixels), -1),
    8: lambda pixels: cv2.rotate(pixels, cv2.ROTATE_90_COUNTERCLOCKWISE),
}
_HINTS_BY_SIGNATURE = {
    b"%PDF": "The file is a PDF. Export the page as",
    b"%!PS": "The file is PostScript. Export it as",
    b"PK\3\4": "The file is a zip archive, where one image is expected. Send",
    b"<svg": "The file is an SVG drawing. Export it as",
    b"<?xm": "The file is XML, perhaps an SVG drawing. Export it as",
    b"http": "The body looks like a URL, which the service never opens. Send the bytes of",
}
_DEFAULT_HINT = (
    "The file is not an image, or its header is damaged. curl needs --data-binary @FILE or -F image=@FILE, "
    "and base64 goes in JSON. Send"
)


def decode_image(data: bytes, limits: Limits, side: int | None = None) -> DecodedImage:
    """Decode `data`. With `side`, a much larger image is downscaled to about that longest side."""
    admission = Admission(limits, side)
    # Each step rebinds one variable, so that at most two full-size arrays are alive.
    samples, icc_profile, orientation, is_cmyk, full_size = _read_raster(data, admission)
    samples = np.atleast_3d(_normalise_samples(samples))
    height, width, channel_count = samples.shape
    has_alpha = channel_count in (2, 4) and not is_cmyk
    image = DecodedImage(samples, _apply_alpha(samples) if has_alpha else None, full_size or (width, height))
    del samples
    image = downscale_image(image, compute_downscale_factor(width, height, side))
    if has_alpha:
        image = replace(image, pixels=_drop_alpha(image.pixels))
    image = replace(image, pixels=convert_to_srgb(image.pixels, icc_profile))
    if image.pixels.dtype == np.uint16:  # only now, so that a large image never exists as floats
        image = replace(image, pixels=np.divide(image.pixels, 65535, dtype=np.float32))
    image = _apply_orientation(image, orientation)
    admission.retain(_RETAINED_COPIES * image.pixels.nbytes)
    return image


def _read_raster(data: bytes, admission: Admission) -> codecs.Raster:
    if not data:
        raise InvalidInputError("The image is empty. Send the file's bytes (with curl: --data-binary @FILE).")
    admission.limits.check_bytes(len(data))
    try:
        return codecs.read_raster(data, admission)
    except ServiceError, MemoryError, RequestCancelledError:
        raise
    except Image.DecompressionBombError:
        raise admission.limits.build_pixel_limit_error() from None
    except UnidentifiedImageError:
        hint = _HINTS_BY_SIGNATURE.get(data[:4], _DEFAULT_HINT)
        raise UnsupportedFormatError(f"{hint} {codecs.FORMAT_NAMES}.") from None
    except Exception as error:  # the decoders share no exception class
        raise InvalidInputError(
            f"The image is truncated or damaged ({error}). Send the whole file."
        ) from error


def _normalise_samples(samples: Array) -> Array:
    """Keep uint8 and uint16 samples, and convert other types to float32 with white at 1."""
    if samples.dtype.kind == "u" and samples.itemsize <= 2:
        # Writable, because Numba would compile every kernel a second time for a read-only array.
        return np.require(samples, samples.dtype.newbyteorder("="), ["C", "W"])
    if samples.dtype.kind not in "buif":
        raise InvalidInputError(f"The image holds {samples.dtype} values. Send real numbers.")
    low, high = float(samples.min()), float(samples.max())
    if not (abs(low) < 1e30 and abs(high) < 1e30):
        raise InvalidInputError("The image holds NaN or infinite values. Replace them with numbers.")
    headroom = _FLOAT_HEADROOM if samples.dtype.kind == "f" else 1
    white = next((white for white in _WHITE_LEVELS if high <= headroom * white), high)
    return np.divide(samples, white, dtype=np.float32, order="C")


def _apply_alpha(samples: Array) -> Bytes | None:
    """Zero the transparent pixels in place. Return the mask, or None if alpha is uniform."""
    alpha = cv2.extractChannel(samples, samples.shape[2] - 1)
    mask = threshold_mask(alpha, max(float(alpha.max()), 0) / 2)
    del alpha
    if mask.all():
        return None
    cv2.subtract(samples, samples, dst=samples, mask=~mask)  # the colour under transparency must not matter
    return mask if mask.any() else None


def _drop_alpha(samples: Array) -> Array:
    return cv2.cvtColor(samples, cv2.COLOR_RGBA2RGB) if samples.shape[2] == 4 else samples[..., :1].copy()


def _apply_orientation(image: DecodedImage, orientation: int) -> DecodedImage:
    transform = _ORIENTATION_TRANSFORMS.get(orientation)
    if transform is None:
        return image
    width, height = image.size
    mask = None if image.mask is None else transform(image.mask)
    return DecodedImage(
        np.atleast_3d(transform(image.pixels)), mask, (height, width) if orientation > 4 else (width, height)
    )
