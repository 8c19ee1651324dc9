import numpy as np
from scipy.spatial import KDTree

from service.numeric.geometry import (
    build_rectangle,
    compute_fraction_inside,
    invert_transform,
    transform_points,
)
from service.recognition.robust.local_features.codebook import DESCRIPTOR_NORM
from service.recognition.robust.local_features.extractor import (
    extract_example_features,
    get_working_transform,
    unpack_local_features,
)
from service.samples.augmentation import render_view
from service.samples.objects import generate_artwork, generate_background


def extract_points(grey, subject=None):
    stored = extract_example_features(np.ascontiguousarray(grey), None, subject)
    frames, descriptors = unpack_local_features(stored)
    return transform_points(
        invert_transform(get_working_transform(stored)), frames[:, :2]
    ), descriptors / DESCRIPTOR_NORM


def test_features_repeat_under_an_affine_map(rng):
    grey = generate_artwork(0)[..., 1].copy()
    view = render_view(grey, rng, frame=(480, 480), stretch=1.6)
    (points, descriptors), (view_points, view_descriptors) = extract_points(grey), extract_points(view.pixels)
    distances, nearest = KDTree(transform_points(view.transform, points)).query(view_points)
    similarities = (view_descriptors * descriptors[nearest]).sum(1)[distances < 1.5]
    assert len(similarities) > 0.25 * len(view_points)
    assert np.median(similarities) > 0.75


def test_a_small_subject_gets_most_features_and_its_surround_some():
    subject = build_rectangle(200, 200) + 300
    points, _ = extract_points(generate_background(0, (800, 800))[..., 1], subject)
    assert 0.4 < compute_fraction_inside(points, subject) < 0.8
