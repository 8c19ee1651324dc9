import numpy as np
import pytest

from service.recognition.robust.local_features.codebook import DESCRIPTOR_NORM
from service.recognition.robust.local_features.compression import (
    compress_features,
    decompress_descriptors,
    decompress_frames,
)
from service.recognition.robust.local_features.extractor import EXAMPLE_AREA, Extractor
from service.samples.objects import generate_artwork


@pytest.fixture(scope="module")
def features():
    return Extractor(generate_artwork(0)[..., 1].copy(), None, EXAMPLE_AREA).extract_features(300)


def test_a_decoded_descriptor_has_a_similarity_near_one_to_its_original(features):
    decoded = decompress_descriptors(compress_features(*features)).astype(float)
    similarities = (decoded * features.descriptors).sum(axis=1) / DESCRIPTOR_NORM**2
    assert similarities.mean() == pytest.approx(1, abs=0.02)
    assert np.quantile(similarities, 0.01) > 0.9  # a descriptor that was clipped to int8 is shorter


@pytest.mark.parametrize("scale", [1, 30])
def test_frames_keep_their_relative_precision_at_any_scale(features, scale):
    frames = features.frames * np.float32(scale)
    errors = np.abs(decompress_frames(compress_features(frames, features.descriptors)) - frames)
    assert errors[:, :2].max() <= 0.25 * scale
    assert (errors[:, 2:].max(axis=1) < 0.01 * np.abs(frames[:, 2:]).max(axis=1)).all()
