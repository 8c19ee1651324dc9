import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.recognition.robust.local_features.detector import detect_keypoints
from service.recognition.robust.local_features.scale_space import build_scale_space


def draw_blobs(*blobs):
    y, x = np.indices((120, 160))
    return 128 + sum(
        contrast * np.exp(-((x - centre_x) ** 2 + (y - centre_y) ** 2) / (2 * sigma**2))
        for centre_x, centre_y, sigma, contrast in blobs
    )


@given(x=st.floats(50, 110), y=st.floats(50, 70), sigma=st.floats(2, 8), contrast=st.sampled_from([-80, 80]))
def test_a_blob_is_found_at_its_position_and_scale(x, y, sigma, contrast):
    scale_space = build_scale_space(draw_blobs((x, y, sigma, contrast)))
    keypoints = detect_keypoints(scale_space, None, 50)
    nearest = keypoints[np.hypot(*(keypoints[:, :2] - (x, y)).T).argmin()]
    assert nearest[:2] == pytest.approx((x, y), abs=0.3)
    assert nearest[2] == pytest.approx(sigma, rel=0.15)


def test_the_count_keeps_the_best_keypoint_inside_the_mask():
    scale_space = build_scale_space(draw_blobs((40, 60, 4, 10), (120, 60, 6, 100)))
    mask = np.zeros((120, 160), np.uint8)
    mask[:, :80] = 255
    assert detect_keypoints(scale_space, None, 1)[:, 0] == pytest.approx([120], abs=1)
    assert detect_keypoints(scale_space, mask, 1)[:, 0] == pytest.approx([40], abs=1)
