"""The images and fields of a request, whether it is a raw file, multipart or JSON."""

import base64
import binascii
import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import IO

from pydantic import ValidationError
from python_multipart.multipart import parse_options_header

from api.uploads.body import build_too_large_error
from api.uploads.multipart import parse_parts
from service.errors import InvalidInputError, TooLargeError
from service.problems import format_validation_errors
from service.settings import Settings
from service.uploads.upload import FULL_IMAGE, RegionOfInterest, Upload
from ume_client.schemas.uploads import JsonUpload, RegionOptions

_JSON_PREFIX = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
_TEXT_FIELDS = ("label", "metadata", "box", "polygon")
_IMAGE_FIELDS = ("image", "images", "a", "b")
_PARTS_PER_IMAGE = 3  # the file, its label and its metadata
_MAX_TEXT_BYTES = 1 << 16
_HEAD_BYTES = 256  # enough for a multipart boundary


def compute_max_encoded_bytes(settings: Settings) -> int:
    """Return a body limit that fits two images of `max_image_bytes` in base64."""
    return 3 * settings.max_image_bytes


@dataclass
class Form:
    images: list[tuple[str, Upload]]  # with the name of its field
    text_fields: dict[str, list[str]] = field(default_factory=dict)
    mask: Upload | None = None

    def get_uploads(
        self, default_filename: str | None = None, filename_encoding: str | None = None
    ) -> list[Upload]:
        if not self.images:
            raise InvalidInputError(
                "The request is empty or has no image. Send it as the body (curl: --data-binary @FILE), "
                "as a multipart file, or in JSON."
            )
        return [
            Upload(each.filename or default_filename, each.file, filename_encoding) for _, each in self.images
        ]

    def get_single_image(self) -> Upload:
        if len(self.images) > 1:
            raise InvalidInputError(
                "This route takes one image. Send several to …/classify/batch or …/detect/batch."
            )
        return self.get_uploads()[0]

    def get_named_image(self, name: str) -> Upload:
        if sorted(key for key, _ in self.images) != ["a", "b"]:
            raise InvalidInputError("Send two images, as the multipart files or JSON fields `a` and `b`.")
        return dict(self.images)[name]

    def parse_region(self, options: RegionOptions, settings: Settings) -> RegionOfInterest:
        if not self.text_fields and self.mask is None and options.box is None and options.polygon is None:
            return FULL_IMAGE
        box, corners = (self._parse_numbers(name, getattr(options, name)) for name in ("box", "polygon"))
        polygon = (
            None if corners is None else [corners[index : index + 2] for index in range(0, len(corners), 2)]
        )
        return RegionOfInterest(box, polygon, self.mask.read(settings.limits) if self.mask else None)

    def reject_regions(self) -> None:
        if self.mask or "box" in self.text_fields or "polygon" in self.text_fields:
            raise InvalidInputError(
                "This route takes no box, polygon or mask. Crop the image, or use …/classify."
            )

    def get_values(self, name: str, query_value: str | None) -> list[str]:
        if query_value is not None and name in self.text_fields:
            raise InvalidInputError(f"`{name}` is both in the URL and in the body. Give it once.")
        return self.text_fields.get(name, []) if query_value is None else [query_value]

    def _parse_numbers(self, name: str, query_value: str | None) -> Sequence[float] | None:
        if not (text_fields := self.get_values(name, query_value)):
            return None
        try:
            (text,) = text_fields
            return [float(token) for token in re.findall(r"[^\s,\[\]()]+", text)]
        except ValueError:
            raise InvalidInputError(f"Give `{name}` once, as numbers with commas between them.") from None


def read_form(body: IO[bytes], content_type: bytes, settings: Settings) -> Form:
    """Parse `body` by its first bytes, since clients send a raw file under any Content-Type."""
    size = body.seek(0, io.SEEK_END)
    body.seek(0)
    head = body.read(_HEAD_BYTES)
    if content_type[:10].lower() == b"multipart/":
        boundary = parse_options_header(content_type)[1].get(b"boundary")
        if boundary and b"--" + boundary in head:
            return _parse_multipart_form(body, boundary, settings)
    if head.startswith(b"--"):
        raise InvalidInputError(
            "The body looks like multipart, but its Content-Type does not give the boundary."
        )
    if not _JSON_PREFIX.match(head):
        return Form([("image", Upload(None, body))] if size else [])
    if size > compute_max_encoded_bytes(settings):
        raise build_too_large_error(compute_max_encoded_bytes(settings))
    body.seek(0)
    return _parse_json_form(body.read(), settings)


def _build_too_many_error(settings: Settings) -> TooLargeError:
    return TooLargeError(f"The request has more images than the limit of {settings.max_batch:,}. Split it.")


def _parse_multipart_form(body: IO[bytes], boundary: bytes, settings: Settings) -> Form:
    try:
        parts = parse_parts(body, boundary, _PARTS_PER_IMAGE * settings.max_batch + len(_TEXT_FIELDS))
    except TooLargeError:
        raise _build_too_many_error(settings) from None
    form = Form([])
    for name, filename, file in parts:
        if name in _TEXT_FIELDS:
            if len(text := file.read(_MAX_TEXT_BYTES + 1)) > _MAX_TEXT_BYTES:
                raise TooLargeError(f"`{name}` is longer than the limit of {_MAX_TEXT_BYTES:,} bytes.")
            form.text_fields.setdefault(name, []).append(text.decode(errors="replace"))
        elif name == "mask":
            mask = Upload(filename, file)
            form.mask = mask if filename or mask.read_head() else None  # forms send a blank part for no file
        elif filename or name in _IMAGE_FIELDS:
            form.images.append((name, Upload(filename, file)))
        else:
            raise InvalidInputError(
                f"The form field {name[:100]!r} is unknown. Options go in the URL's query."
            )
    if len(form.images) > settings.max_batch:
        raise _build_too_many_error(settings)
    return form


def _parse_json_form(text: bytes, settings: Settings) -> Form:
    if text.count(b",") > 2 * settings.max_batch + _MAX_TEXT_BYTES:  # before millions of items are built
        raise _build_too_many_error(settings)
    try:
        document = JsonUpload.model_validate_json(text.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise InvalidInputError(format_validation_errors(error.errors())) from None
    images = [
        ("image", document.image),
        *(("images", encoded_image) for encoded_image in document.images),
        ("a", document.a),
        ("b", document.b),
    ]
    if len(document.images) > settings.max_batch:
        raise _build_too_many_error(settings)
    text_fields = {
        name: [json.dumps(value)] for name in ("box", "polygon") if (value := getattr(document, name))
    }
    if document.metadata is not None:
        text_fields["metadata"] = [json.dumps(document.metadata)]
    return Form(
        [(name, _decode_base64(name, encoded)) for name, encoded in images if encoded is not None],
        text_fields if document.label is None else text_fields | {"label": [document.label]},
        None if document.mask is None else _decode_base64("mask", document.mask),
    )


def _decode_base64(name: str, text: str) -> Upload:
    if text.startswith(("http://", "https://", "file:")):
        raise InvalidInputError(f"`{name}` is a URL, which the service never opens. Send the file in base64.")
    encoded = text.partition(",")[2] if text.startswith("data:") else text
    try:
        # This reads both alphabets and skips line breaks; the extra padding covers unpadded input.
        return Upload(None, io.BytesIO(base64.urlsafe_b64decode(encoded + "==")))
    except binascii.Error, ValueError:
        raise InvalidInputError(f"`{name}` is not valid base64.") from None
