"""Files as people really save them, each made from an RGB byte image."""

import io
import struct
import zipfile
import zlib

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import tifffile
from PIL import ExifTags, Image

from service.imaging.luma import convert_to_grey

pillow_heif.register_heif_opener()

TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def capture_bytes(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def encode_with_pillow(pixels, kind, mode=None, **options):
    return capture_bytes(Image.fromarray(pixels).convert(mode).save, kind, **options)


def encode_with_orientation(pixels, orientation, kind="JPEG"):
    """A file that is stored on its side or mirrored, with the tag that sets it right."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.fromarray(pixels).transpose(TRANSPOSE_BY_ORIENTATION[orientation])
    return capture_bytes(stored.save, kind, exif=exif.tobytes())


def encode_two_frames(pixels, kind):
    """The image, then its negative."""
    return encode_with_pillow(pixels, kind, save_all=True, append_images=[Image.fromarray(255 - pixels)])


def scale_to_bit_depth(pixels, bits):
    return np.rint(pixels * ((2**bits - 1) / 255)).astype(np.uint16)


def encode_tiff(samples, **options):
    return capture_bytes(
        tifffile.imwrite, samples, photometric="rgb" if samples.ndim == 3 else "minisblack", **options
    )


def encode_npy(array):
    return capture_bytes(np.save, array)


def build_zip(files, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_zip_with_raw_names(files):
    """A zip whose names are the given bytes, without the UTF-8 flag, as Windows and macOS write them."""
    placeholders = {name: chr(ord("Q") + index) * len(name) for index, name in enumerate(files)}
    archive = build_zip({placeholders[name]: content for name, content in files.items()})
    for name, placeholder in placeholders.items():
        archive = archive.replace(placeholder.encode(), name)
    return archive


def build_png_chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def build_png_with_declared_size(width, height, bit_depth=8):
    """A tiny PNG whose header claims the given size."""
    file = encode_with_pillow(np.zeros((1, 1), np.uint8), "PNG")
    return (
        file[:8]
        + build_png_chunk(b"IHDR", struct.pack(">IIB", width, height, bit_depth) + file[25:29])
        + file[33:]
    )


COLOUR_FILES = {
    "png": lambda pixels: encode_with_pillow(pixels, "PNG"),
    "png, opaque alpha": lambda pixels: encode_with_pillow(pixels, "PNG", "RGBA"),
    "png, 16-bit": lambda pixels: imagecodecs.png_encode(scale_to_bit_depth(pixels, 16)),
    "png, animated": lambda pixels: encode_two_frames(pixels, "PNG"),
    "jpeg": lambda pixels: encode_with_pillow(pixels, "JPEG", quality=92),
    "jpeg, progressive": lambda pixels: encode_with_pillow(pixels, "JPEG", quality=92, progressive=True),
    "jpeg, cmyk": lambda pixels: encode_with_pillow(pixels, "JPEG", "CMYK", quality=92),
    "jpeg, on its side": lambda pixels: encode_with_orientation(pixels, 6),
    "mpo": lambda pixels: encode_two_frames(pixels, "MPO"),
    "heic": lambda pixels: encode_with_pillow(pixels, "HEIF", quality=70, enc_params={"preset": "ultrafast"}),
    "avif": lambda pixels: encode_with_pillow(pixels, "AVIF", speed=10),
    "webp": lambda pixels: encode_with_pillow(pixels, "WEBP", quality=90),
    "webp, animated": lambda pixels: encode_two_frames(pixels, "WEBP"),
    "jpeg xl": lambda pixels: imagecodecs.jpegxl_encode(pixels, lossless=True, effort=1),
    "jp2": lambda pixels: imagecodecs.jpeg2k_encode(pixels),
    "bmp": lambda pixels: encode_with_pillow(pixels, "BMP"),
    "ppm": lambda pixels: encode_with_pillow(pixels, "PPM"),
    "ppm, 16-bit": lambda pixels: cv2.imencode(".ppm", scale_to_bit_depth(pixels[..., ::-1], 16))[
        1
    ].tobytes(),
    "gif, animated": lambda pixels: encode_two_frames(pixels, "GIF"),
    "tiff, two pages": lambda pixels: encode_two_frames(pixels, "TIFF"),
    "tiff, cmyk": lambda pixels: encode_with_pillow(pixels, "TIFF", "CMYK", compression="tiff_lzw"),
    "tiff, 16-bit": lambda pixels: encode_tiff(
        scale_to_bit_depth(pixels, 16), compression="lzw", byteorder=">"
    ),
    "tiff, 16-bit planes": lambda pixels: encode_tiff(
        np.moveaxis(scale_to_bit_depth(pixels, 16), 2, 0), planarconfig="separate"
    ),
    "tiff, float": lambda pixels: encode_tiff(pixels / np.float32(255)),
    "npy, bytes": lambda pixels: encode_npy(np.asfortranarray(pixels)),
    "npy, whole numbers": lambda pixels: encode_npy(pixels.astype(">i8")),
    "npy, floats to 1": lambda pixels: encode_npy(pixels / 255),
    "npy, floats to 255": lambda pixels: encode_npy(pixels.astype(np.float16)),
}
GREY_FILES = {
    "grey png": lambda pixels: encode_with_pillow(convert_to_grey(pixels), "PNG"),
    "grey png, opaque alpha": lambda pixels: encode_with_pillow(convert_to_grey(pixels), "PNG", "LA"),
    "grey png, 16-bit": lambda pixels: encode_with_pillow(
        scale_to_bit_depth(convert_to_grey(pixels), 16), "PNG"
    ),
    "grey jpeg": lambda pixels: encode_with_pillow(convert_to_grey(pixels), "JPEG", quality=92),
    "grey tiff, 16-bit": lambda pixels: encode_tiff(scale_to_bit_depth(convert_to_grey(pixels), 16)),
    "grey tiff, double": lambda pixels: encode_tiff(convert_to_grey(pixels) / 255),
    "pgm": lambda pixels: encode_with_pillow(convert_to_grey(pixels), "PPM"),
    "pgm, 16-bit": lambda pixels: encode_with_pillow(scale_to_bit_depth(convert_to_grey(pixels), 16), "PPM"),
}
TWELVE_BIT_FILES = {
    "12 bits in a colour png": lambda pixels: imagecodecs.png_encode(scale_to_bit_depth(pixels, 12)),
    "12 bits in a grey png": lambda pixels: imagecodecs.png_encode(
        scale_to_bit_depth(convert_to_grey(pixels), 12)
    ),
    "12 bits in a colour tiff": lambda pixels: encode_tiff(scale_to_bit_depth(pixels, 12)),
}

_NOISE = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)

# The file, the status that it gets and a word of the cause.
BAD_FILES = {
    "empty": (b"", 422, "empty"),
    "text": (b"not a picture at all", 415, "not an image"),
    "through curl -d": (encode_with_pillow(_NOISE, "PNG").translate(None, b"\r\n\0"), 415, "--data-binary"),
    "svg": (b'<svg xmlns="http://www.w3.org/2000/svg"/>', 415, "SVG"),
    "pdf": (b"%PDF-1.7\n1 0 obj", 415, "PDF"),
    "postscript": (encode_with_pillow(_NOISE, "EPS"), 415, "PostScript"),
    "truncated png": (encode_with_pillow(_NOISE, "PNG")[:-900], 422, "truncated"),
    "truncated jpeg": (encode_with_pillow(_NOISE, "JPEG")[:-900], 422, "truncated"),
    "nan": (encode_npy(np.array([[0.5, np.nan]])), 422, "NaN"),
    "infinite tiff": (encode_tiff(np.array([[0.5, np.inf]], np.float32)), 422, "infinite"),
    "pickle": (encode_npy(np.array([[{}, {}]], object)), 422, "object"),
    "channels first": (encode_npy(np.moveaxis(_NOISE, 2, 0)), 422, "channels"),
    "too many pixels": (build_png_with_declared_size(20_000, 20_000), 413, "250,000,000"),
}
