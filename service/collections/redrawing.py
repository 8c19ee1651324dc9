"""Replacing the region of a stored example."""

from service.collections.features import extract_features
from service.imaging.remasking import replace_region
from service.recognition.interface import Method
from service.recognition.plain import compute_image_moments
from service.store.collection_reader import Store
from service.store.collection_writer import CollectionWriter
from service.store.keys import CollectionKeys
from service.store.records import CollectionRecord, get_enrolled_source, pack_redrawn_source, unpack_image
from ume_client.schemas.collections import ExampleUpdate


def build_redrawn_source(source: bytes, update: ExampleUpdate) -> bytes:
    """Return `source` with the region of `update`. The enrolled source stays intact inside it."""
    enrolled_source = get_enrolled_source(source)
    enrolled_image = unpack_image(enrolled_source)
    image = replace_region(enrolled_image, box=update.box, polygon=update.polygon)
    if image.mask is enrolled_image.mask:
        return enrolled_source  # its moments have the upload's full resolution
    return pack_redrawn_source(enrolled_source, image.mask, compute_image_moments(image))


def write_source(
    store: Store, collection: CollectionRecord, method: Method, example_id: str, source: bytes
) -> None:
    """Replace an example's source, features and class mean atomically. May raise `WriteConflictError`."""
    features = extract_features(method, source)
    writer = CollectionWriter(store, CollectionKeys(collection.name), collection.epoch)
    writer.replace_source(writer.load_class_of_example(example_id), example_id, source, features)
    writer.commit()
