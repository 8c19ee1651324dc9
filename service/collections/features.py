"""Feature extraction from stored sources.

Features are never extracted from the upload itself, so a refit or an import reproduces them exactly.
"""

import logging

from service.errors import NoObjectError
from service.imaging.image import DecodedImage
from service.recognition.interface import Method
from service.recognition.plain import compute_image_moments
from service.store.records import ExampleFeatures, pack_basis, pack_source, unpack_source

log = logging.getLogger(__name__)


def build_packed_source(image: DecodedImage) -> bytes:
    return pack_source(image, compute_image_moments(image))


def extract_features(method: Method, source: bytes) -> ExampleFeatures:
    features = method.extract_features(unpack_source(source))
    return ExampleFeatures(features, pack_basis(method.get_basis(features)))


def reextract_features(method: Method, example_id: str, source: bytes) -> ExampleFeatures:
    """Extract a stored example's features; return empty ones if this release finds no object in it."""
    try:
        return extract_features(method, source)
    except NoObjectError as error:
        log.warning("An example is kept but cannot be matched: %s", error, extra={"example": example_id})
        return ExampleFeatures(b"", b"")
