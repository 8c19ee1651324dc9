import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from service.numeric.geometry import transform_points
from service.recognition.robust.registration.alignment import align_template
from service.recognition.robust.registration.optical_flow import estimate_flow, warp_by_flow
from service.recognition.robust.registration.pose import is_pose_plausible
from service.samples.augmentation import get_corners, render_view
from service.samples.objects import generate_artwork, generate_background
from tests.support.pyramids import build_pyramid, build_template

ARTWORK = generate_artwork(0)


@given(seed=st.integers(0, 999))
def test_alignment_recovers_a_perspective_from_a_rough_pose_despite_occlusion(seed):
    rng, corners = np.random.default_rng(seed), get_corners(ARTWORK).astype(np.float32)
    occluded = np.hstack([generate_background(1, (90, 300)), ARTWORK[:, 90:]])
    view = render_view(occluded, rng, background=generate_background(2), stretch=1.3, tilt=0.2)
    rough = cv2.getPerspectiveTransform(
        corners, (view.outline + rng.uniform(-5, 5, (4, 2))).astype(np.float32)
    )
    alignment = align_template(build_template(ARTWORK), build_pyramid(view.pixels), rough, 0.2)
    assert np.abs(transform_points(alignment.transform, corners) - view.outline).max() < 2.5


def test_an_unrelated_image_does_not_align():
    assert align_template(build_template(ARTWORK), build_pyramid(generate_artwork(1)), np.eye(3), 0.5) is None


def test_a_pose_across_the_horizon_or_onto_a_line_is_implausible():
    poses = np.eye(3), np.array([[1, 0, 0], [0, 1, 0], [-0.02, 0, 1]]), np.diag([1, 0.001, 1])
    assert [is_pose_plausible(pose, (100, 100)) for pose in poses] == [True, False, False]


def test_the_flow_undoes_a_smooth_bend():
    template = build_template(ARTWORK).grey[1]
    y, x = np.indices(template.shape, np.float32)
    bent = cv2.remap(template, x, y + 1.5 * np.sin(x / 12), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    restored = warp_by_flow(bent, estimate_flow(template, bent, np.ones(template.shape, bool))[0])
    assert np.abs(restored - template).mean() < np.abs(bent - template).mean() / 2
