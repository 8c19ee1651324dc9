"""Paths, bytes, PIL images and arrays, as the parts of a request."""

import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Protocol

from ume_client.errors import UnusableInput
from ume_client.files import read_file, sanitise_filename

if TYPE_CHECKING:
    import PIL.Image


class ArrayLike(Protocol):
    def __array__(self) -> Any: ...


class Upload(NamedTuple):
    """A file's bytes with the name that the service should know it by."""

    filename: str
    content: bytes


type Image = "str | os.PathLike[str] | bytes | BinaryIO | Upload | PIL.Image.Image | ArrayLike"
type Box = Sequence[float]  # x, y, width, height
type Polygon = Iterable[Sequence[float]]

DEFAULT_FILENAME = "image"
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


def build_upload(image: Image) -> Upload:
    """Files go as they are. Pixels are encoded without loss."""
    if isinstance(image, Upload):
        return image
    if isinstance(image, str | os.PathLike):
        return Upload(sanitise_filename(Path(image).name), read_file(Path(image)))
    if isinstance(image, bytes | bytearray | memoryview):
        return Upload(DEFAULT_FILENAME, bytes(image))
    if hasattr(image, "getbands"):
        return Upload(DEFAULT_FILENAME, _encode_pillow_image(image))
    if hasattr(image, "read"):
        return build_upload(image.read())
    if hasattr(image, "__array__"):
        return Upload(DEFAULT_FILENAME, _encode_array(image))
    raise UnusableInput(f"An image is a path, bytes, a PIL image or an array, not {type(image).__name__}.")


def build_request_body(image: Image, mask: Image | None = None) -> dict[str, Any]:
    """httpx's arguments for one image: the raw body, which is cheapest, unless a mask goes with it."""
    if mask is None:
        return {"content": build_upload(image).content}
    return {"files": {"image": build_upload(image), "mask": build_upload(mask)}}


def build_region_params(box: Box | None, polygon: Polygon | None) -> dict[str, str | None]:
    return {
        "box": None if box is None else _join_numbers(box),
        "polygon": None if polygon is None else ",".join(map(_join_numbers, polygon)),
    }


def build_polygon_json(polygon: Polygon | None) -> list[list[float]] | None:
    return None if polygon is None else [[float(number) for number in corner] for corner in polygon]


def _join_numbers(numbers: Iterable[float]) -> str:
    return ",".join(str(float(number)) for number in numbers)


def _encode_pillow_image(image: Any) -> bytes:
    from PIL import ImageOps

    upright, file = ImageOps.exif_transpose(image), io.BytesIO()
    if upright.mode in _PNG_MODES:
        upright.save(file, "PNG", compress_level=1)
    elif len(upright.getbands()) == 1:
        return _encode_array(upright)
    else:
        upright.convert("RGBA" if upright.has_transparency_data else "RGB").save(
            file, "PNG", compress_level=1
        )
    return file.getvalue()


def _encode_array(array: Any) -> bytes:
    import numpy as np

    file = io.BytesIO()
    try:
        np.save(file, np.asarray(array), allow_pickle=False)
    except ValueError as error:
        raise UnusableInput(
            "An array must hold numbers, in the shape (height, width[, channels])."
        ) from error
    return file.getvalue()
