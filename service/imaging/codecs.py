"""One decoder per format, chosen by signature. Each admits the header's size before it decodes any pixel."""

import io
import logging
import math
import struct
import warnings
from collections.abc import Callable
from typing import NamedTuple

import cv2
import imagecodecs
import kornia_rs
import numpy as np
import pillow_heif
import simplejpeg
import tifffile
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin, UnidentifiedImageError

from service.errors import InvalidInputError
from service.imaging.admission import Admission, SampleLayout
from service.imaging.colour_profiles import get_profile_for_primaries
from service.imaging.limits import Limits
from service.imaging.resize import compute_downscale_factor
from service.numeric.types import Array

FORMAT_NAMES = "PNG, JPEG, WebP, HEIC, AVIF, JPEG XL, JPEG 2000, TIFF, GIF, BMP, PGM, PPM or NumPy's .npy"

# An allow-list: some of Pillow's other plugins start external programs.
_PILLOW_FORMATS = ("WEBP", "GIF", "BMP", "AVIF", "HEIF")
# kornia-rs is faster on 8-bit grey and RGB, but holds the GIL and requires the end marker.
_KORNIA_MODES = {(8, 0, 1): "mono", (8, 2, 3): "rgb"}  # by bit depth, PNG colour type and channel count
_MAX_KORNIA_PIXELS = 1_000_000
_PNG_END_MARKER = b"IEND\xaeB`\x82"
_JPEG_END_MARKER = b"\xff\xd9"
_JPEG_SCALES = (1, 2, 4, 8)
_JPEG_COLOUR_SPACES = {"L": "GRAY", "RGB": "RGB", "CMYK": "CMYK"}
_JPEG_COEFFICIENT_BYTES = 2
# Peak scratch memory of the decoders, rounded up from measurements.
_PILLOW_BYTES_PER_PIXEL = 16
_CMYK_CONVERSION_BYTES_PER_PIXEL = 10
_JPEG_XL_BYTES_PER_SAMPLE = 6
_JPEG_2000_BYTES_PER_SAMPLE = 6
_FLOAT_CONVERSION_BYTES_PER_SAMPLE = 6

# Pillow allocates a frame while it opens a GIF or WebP, so its own guard has to precede admission. It
# rejects images of more than twice this many pixels.
Image.MAX_IMAGE_PIXELS = Limits.max_pixels // 2
warnings.filterwarnings("ignore", module=r"PIL\.")  # about large images and unusual tags in uploads
PngImagePlugin.MAX_TEXT_CHUNK = 16 * 2**20  # editors write megabytes of history there
# Pillow reads only a PNG's EXIF, and would reject a wrong checksum on any ancillary chunk.
PngImagePlugin.PngStream.crc = PngImagePlugin.PngStream.crc_skip  # type: ignore[method-assign]
for _library in ("imagecodecs", "tifffile"):  # they log harmless irregularities of uploads
    logging.getLogger(_library).setLevel(logging.CRITICAL)
pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False, decode_threads=1)


class Raster(NamedTuple):
    samples: Array  # (height, width[, channels]): grey or RGB, then any alpha; or CMYK
    icc_profile: bytes | None = None
    orientation: int = 1  # the EXIF orientation that is still to be applied
    is_cmyk: bool = False
    full_size: tuple[int, int] | None = None  # width and height as stored, if `samples` may be reduced


def read_raster(data: bytes, admission: Admission) -> Raster:
    """Decode the first frame of `data`. Propagates the library's exceptions."""
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, admission.limits.max_pixels // 2)
    for signatures, decode in _DECODERS.items():
        if data.startswith(signatures):
            return decode(data, admission)
    return _decode_with_pillow(data, admission, _PILLOW_FORMATS)


def _read_orientation(header: Image.Image) -> int:
    try:  # the base class's method, because the PNG plugin's decodes the pixels to find trailing tags
        return int(Image.Image.getexif(header).get(ExifTags.Base.Orientation, 1))
    except SyntaxError, struct.error, TypeError, ValueError:  # viewers show such a file as it is stored
        return 1


def _build_layout(shape: tuple[int, ...], sample_bytes: int, scratch_per_sample: int = 0) -> SampleLayout:
    """`shape` is (height, width[, channels])."""
    channel_count = math.prod(shape[2:])
    if channel_count > 4:
        raise InvalidInputError(
            f"The image has {channel_count} channels. Send grey or RGB, in the last axis of an array."
        )
    return SampleLayout(shape[1], shape[0], channel_count, sample_bytes, channel_count * scratch_per_sample)


def _scale_to_dtype(samples: Array, bit_depth: int) -> Array:
    """Shift unsigned samples of `bit_depth` bits, in place, to the full range of their dtype."""
    if samples.dtype.kind == "u" and bit_depth < 8 * samples.itemsize:
        samples <<= 8 * samples.itemsize - bit_depth
    return samples


def _decode_with_pillow(data: bytes, admission: Admission, formats: tuple[str, ...]) -> Raster:
    with Image.open(io.BytesIO(data), formats=formats) as image:
        if image.mode in ("CMYK", "I;16"):
            mode = image.mode
        else:
            mode = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
            mode += "A" if image.has_transparency_data else ""
        sample_bytes = 2 if mode == "I;16" else 1
        admission.admit(
            SampleLayout(*image.size, Image.getmodebands(mode), sample_bytes, _PILLOW_BYTES_PER_PIXEL)
        )
        samples = np.asarray(image if image.mode == mode else image.convert(mode))
        primaries = image.info.get("nclx_profile", {}).get("color_primaries")
        profile = image.info.get("icc_profile") or get_profile_for_primaries(primaries)
        return Raster(samples, profile, _read_orientation(image), mode == "CMYK")


def _decode_png(data: bytes, admission: Admission) -> Raster:
    header = imagecodecs.png_info(data)
    layout = _build_layout(header["shape"], header["dtype"].itemsize)
    admission.admit(layout)
    with PngImagePlugin.PngImageFile(io.BytesIO(data)) as metadata:
        orientation = _read_orientation(metadata)
    mode = _KORNIA_MODES.get((header["bit_depth"], header["color_type"], layout.channel_count))
    if mode and layout.width * layout.height <= _MAX_KORNIA_PIXELS and data.endswith(_PNG_END_MARKER):
        samples = np.asarray(kornia_rs.io.decode_image_png_u8(data, (layout.height, layout.width), mode))
    else:
        samples = imagecodecs.png_decode(data)
    return Raster(
        samples, header["iccprofile"] or get_profile_for_primaries(header["primaries"]), orientation
    )


def _decode_jpeg(data: bytes, admission: Admission) -> Raster:
    file = io.BytesIO(data)
    try:  # not Image.open, which would also parse an MPO's index
        header = JpegImagePlugin.JpegImageFile(file)
    except SyntaxError as error:
        raise UnidentifiedImageError from error
    scale, layout = _select_jpeg_scale(header, admission)
    admission.admit(layout)
    colour_space = _JPEG_COLOUR_SPACES[header.mode]
    if data.rfind(_JPEG_END_MARKER, file.tell()) >= 0:  # Pillow has stopped at the first scan
        samples = imagecodecs.jpeg8_decode(data, outcolorspace=colour_space, scale=scale)
    else:
        # Only a strict decoder tells missing pixels from a missing marker. It cannot take every JPEG,
        # because it also rejects the harmless irregularities that many cameras write.
        samples = simplejpeg.decode_jpeg(
            data + _JPEG_END_MARKER,
            colour_space,
            min_width=layout.width,
            min_height=layout.height,
            strict=True,
        )
    if header.mode == "CMYK":  # stored inverted, by Adobe's convention
        np.invert(samples, out=samples)
    profile = header.info.get("icc_profile")
    return Raster(samples, profile, _read_orientation(header), header.mode == "CMYK", header.size)


def _select_jpeg_scale(
    header: JpegImagePlugin.JpegImageFile, admission: Admission
) -> tuple[int, SampleLayout]:
    """Return the DCT scale denominator that `admission.side` allows, or a larger one if memory requires."""
    admission.limits.check_pixels(*header.size)
    coefficient_bytes = 0.0
    if header.info.get("progressive"):  # all coefficients are buffered, whatever the scale
        block_counts = [horizontal * vertical for _, horizontal, vertical, _ in header.layer]
        coefficient_bytes = _JPEG_COEFFICIENT_BYTES * sum(block_counts) / max(block_counts)
    conversion_bytes = _CMYK_CONVERSION_BYTES_PER_PIXEL if header.mode == "CMYK" else 0
    max_factor = compute_downscale_factor(*header.size, admission.side)
    for scale in _JPEG_SCALES:
        width, height = math.ceil(header.width / scale), math.ceil(header.height / scale)
        scratch_bytes = max(coefficient_bytes * scale**2, conversion_bytes)
        layout = SampleLayout(width, height, header.layers, 1, scratch_bytes)
        if 2 * scale > max_factor and admission.fits(layout):
            break
    return scale, layout


def _decode_jpeg_xl(data: bytes, admission: Admission) -> Raster:
    header = imagecodecs.jpegxl_info(data)
    shape = header["shape"][1:] if header["frames"] > 1 else header["shape"]
    if header["extrachannels"] not in ((), (imagecodecs.JPEGXL.CHANNEL.ALPHA,)):
        raise InvalidInputError("The JPEG XL has extra channels other than alpha. Send grey or RGB.")
    admission.admit(_build_layout(shape, header["dtype"].itemsize, _JPEG_XL_BYTES_PER_SAMPLE))
    samples = imagecodecs.jpegxl_decode(data, index=0)  # applies the orientation
    return Raster(_scale_to_dtype(samples, header["bitspersample"]), header["iccprofile"])


def _decode_jpeg_2000(data: bytes, admission: Admission) -> Raster:
    header = imagecodecs.jpeg2k_info(data)
    if header["colorspace"] == imagecodecs.JPEG2K.CLRSPC.CMYK:
        raise InvalidInputError("The JPEG 2000 is CMYK. Send grey or RGB.")
    admission.admit(_build_layout(header["shape"], header["dtype"].itemsize, _JPEG_2000_BYTES_PER_SAMPLE))
    samples = imagecodecs.jpeg2k_decode(data, planar=False)
    return Raster(_scale_to_dtype(samples, header["bitspersample"]), header["iccprofile"])


def _decode_netpbm(data: bytes, admission: Admission) -> Raster:
    with Image.open(io.BytesIO(data), formats=["PPM"]) as header:
        is_colour = header.mode == "RGB"
        sample_bytes = 4 if header.mode == "F" else 2  # at most: Pillow does not report the depth
        admission.admit(SampleLayout(*header.size, 3 if is_colour else 1, sample_bytes))
    flags = cv2.IMREAD_ANYDEPTH | (cv2.IMREAD_COLOR_RGB if is_colour else 0)  # OpenCV keeps 16-bit colour
    samples = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if samples is None:
        raise ValueError("the pixel data ends early or is invalid")
    return Raster(samples)


def _decode_tiff(data: bytes, admission: Admission) -> Raster:
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        shape = page.imagelength, page.imagewidth, page.samplesperpixel
        admission.limits.check_pixels(page.imagewidth, page.imagelength)
        # A tile is decoded whole, and may be declared larger than the image.
        sample_bytes = math.ceil(page.bitspersample / 8)
        tile = SampleLayout(page.tilewidth * page.tiledepth, page.tilelength, shape[2], sample_bytes)
        if page.is_tiled and tile.width * tile.height > page.imagewidth * page.imagelength:
            admission.admit(tile)
        if page.bitspersample <= 8:  # Pillow handles palettes, CMYK and orientation, but not deeper data
            return _decode_with_pillow(data, admission, ("TIFF",))
        if page.photometric not in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB):
            raise InvalidInputError(
                "The TIFF's colour model is not supported at this depth. Send grey or RGB."
            )
        if page.imagedepth != 1:
            raise InvalidInputError("The TIFF is a volume. Send one plane of it.")
        segments = zip(page.dataoffsets, page.databytecounts, strict=True)
        if any(offset + length > len(data) for offset, length in segments):  # tifffile would pad with zeros
            raise ValueError("the pixel data ends early")
        admission.admit(
            _build_layout(shape, sample_bytes, max(sample_bytes, _FLOAT_CONVERSION_BYTES_PER_SAMPLE))
        )
        samples = page.asarray(maxworkers=1)
        if samples.size == 0:
            raise ValueError("it holds no pixels")
        if page.axes.startswith("S"):
            samples = np.moveaxis(samples, 0, -1)
        if page.extrasamples == (tifffile.EXTRASAMPLE.UNSPECIFIED,):  # a band that is not alpha
            samples = samples[..., :-1]
        return Raster(samples, page.iccprofile, page.tags.valueof("Orientation", 1))


def _decode_npy(data: bytes, admission: Admission) -> Raster:
    file = io.BytesIO(data)
    is_version_1 = np.lib.format.read_magic(file) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.kind not in "buif" or len(shape) not in (2, 3) or 0 in shape:
        raise InvalidInputError(
            f"The array is {dtype} of shape {shape}. Send numbers of shape (height, width[, channels])."
        )
    admission.admit(_build_layout(shape, dtype.itemsize, _FLOAT_CONVERSION_BYTES_PER_SAMPLE))
    return Raster(np.load(io.BytesIO(data), allow_pickle=False))


_DECODERS: dict[tuple[bytes, ...], Callable[[bytes, Admission], Raster]] = {
    (b"\x89PNG\r\n\x1a\n",): _decode_png,
    (b"\xff\xd8\xff",): _decode_jpeg,  # also MPO and Ultra HDR, whose first image is a plain JPEG
    (b"\xff\x0a", b"\0\0\0\x0cJXL "): _decode_jpeg_xl,
    (b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  "): _decode_jpeg_2000,
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): _decode_tiff,
    (b"P1", b"P2", b"P3", b"P4", b"P5", b"P6", b"Pf"): _decode_netpbm,
    (np.lib.format.MAGIC_PREFIX,): _decode_npy,
}
