import numpy as np
import pytest

from benchmarks.common.adapters import InProcessRecogniser
from service.imaging.image import DecodedImage
from service.recognition.interface import QueryOptions
from service.samples.augmentation import encode_image


class Collection:
    """A gallery of the default method, whose class ids are the labels."""

    def __init__(self, examples, **settings):
        pairs = examples.items() if isinstance(examples, dict) else examples
        self.recogniser = InProcessRecogniser(**settings)
        self.recogniser.enrol([(label, encode_image(image)) for label, image in pairs])
        self.gallery = self.recogniser.gallery

    def add(self, label, image):
        entry = self.recogniser.build_entry(label, encode_image(image))
        self.gallery.add([entry])
        return entry

    def classify(self, pixels, mask=None, **options):
        return self.gallery.classify(wrap_pixels(pixels, mask), 5, QueryOptions(**options))

    def predict(self, pixels, mask=None, **options):
        """Return the label, or the reason why there is none."""
        result = self.classify(pixels, mask, **options)
        return result.reason or result.matches[0].class_id

    def detect(self, pixels):
        return self.gallery.detect(wrap_pixels(pixels))


def wrap_pixels(pixels, mask=None):
    return DecodedImage(np.ascontiguousarray(np.atleast_3d(pixels)), mask, pixels.shape[1::-1])


@pytest.fixture(scope="session")
def build_collection():
    return Collection
