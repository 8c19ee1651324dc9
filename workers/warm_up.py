"""Loads what every study needs before the first job, which would otherwise take half a second longer."""

import numpy as np

from service.collections.features import build_packed_source
from service.imaging.image import DecodedImage
from service.recognition.embedded.descriptors import LENGTHS, compute_descriptors
from service.recognition.factory import build_method
from service.samples.augmentation import get_size
from service.samples.objects import generate_tile
from service.store.records import unpack_source
from service.studies.cluster_metrics import compute_separation
from service.studies.labelled_examples import PendingEntry, enrol_examples
from ume_client.schemas.settings import CollectionSettings


def load_study_kernels() -> None:
    pixels = generate_tile(0)
    source = unpack_source(build_packed_source(DecodedImage(pixels, None, get_size(pixels))))
    compute_descriptors(source.image, LENGTHS)
    compute_separation(np.eye(4), np.arange(4) // 2)
    method = build_method(CollectionSettings())
    gallery = enrol_examples(method, [PendingEntry("tile", "tile")], lambda ids: (source for _ in ids))
    gallery.classify(source.image, 1)
