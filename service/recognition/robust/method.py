"""The default method: retrieve by UME subspace and local features, align, and decide with a fitted model."""

import numpy as np

from service.numeric.geometry import transform_points
from service.numeric.types import Array, Floats
from service.recognition.interface import FetchImage, Source
from service.recognition.robust.gallery import RobustGallery
from service.recognition.robust.global_features.descriptor import get_basis
from service.recognition.robust.global_features.records import (
    REGION_RECORD_DTYPE,
    extract_region_records,
    get_outline,
    is_subject_cropped,
)
from service.recognition.robust.local_features.extractor import extract_example_features
from service.recognition.robust.pyramid import ImagePyramid
from service.recognition.robust.registration.thumbnail import encode_thumbnail
from service.recognition.robust.stored_features import (
    SIGNATURE,
    StoredFeatures,
    pack_features,
    unpack_features,
)
from ume_client.schemas.settings import CollectionSettings

QUERY_SIDE, DETECT_SIDE = 1100, 1600


class RobustMethod:
    def __init__(self, settings: CollectionSettings) -> None:
        self._settings = settings

    @property
    def signature(self) -> str:
        return SIGNATURE

    def get_query_side(self, *, detecting: bool) -> int:
        return DETECT_SIDE if detecting else QUERY_SIDE

    def extract_features(self, source: Source) -> bytes:
        pyramid = ImagePyramid.from_image(source.image)
        records, local_features = extract_region_records(pyramid), b""
        if self._settings.scene_search:
            grey = pyramid.get_level(0, colour=False)
            local_features = extract_example_features(grey, pyramid.mask, get_outline(records[0]))
        return pack_features(
            StoredFeatures(records.tobytes(), encode_thumbnail(pyramid, records[0]), local_features)
        )

    def get_basis(self, features: bytes) -> Floats:
        return get_basis(_get_records(features)["descriptor"][0])

    def get_outline(self, features: bytes) -> Floats:
        records = _get_records(features)
        record = records[-1 if is_subject_cropped(list(records)) else 0]
        return transform_points(record["to_upload"], get_outline(record))

    def create_gallery(self, fetch: FetchImage) -> RobustGallery:
        return RobustGallery(self._settings, fetch)


def _get_records(features: bytes) -> Array:
    return np.frombuffer(unpack_features(features).records, REGION_RECORD_DTYPE)
