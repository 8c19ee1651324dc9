import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from service.numeric.geometry import build_rotation, transform_points
from service.recognition.robust.global_features.descriptor import compute_global_descriptor, get_basis
from service.recognition.robust.retrieval.quantised_index import QuantisedSubspaceIndex
from service.recognition.robust.retrieval.rotation import find_rotation_peaks
from service.recognition.robust.segmentation.region import Region, build_full_image_region
from service.samples.augmentation import get_corners, render_view
from service.samples.objects import generate_artwork
from service.ume.subspaces import compute_distance
from tests.support.pyramids import build_pyramid

ARTWORKS = [generate_artwork(seed) for seed in range(6)]


def describe_artworks():
    pyramids = list(map(build_pyramid, ARTWORKS))
    return np.array([compute_global_descriptor(each, build_full_image_region(each)) for each in pyramids])


def describe_view(image, seed):
    view = render_view(image, np.random.default_rng(seed))
    return view, compute_global_descriptor(build_pyramid(view.pixels), Region(view.outline))


@given(seed=st.integers(0, 999), gamma=st.floats(0.7, 1.4))
def test_the_subspace_is_invariant_to_affine_maps_and_gamma(seed, gamma):
    _, query = describe_view((255 * (ARTWORKS[2] / 255) ** gamma).astype(np.uint8), seed)
    distances = [compute_distance(get_basis(query), get_basis(each)) for each in describe_artworks()]
    assert distances.pop(2) < min(distances) / 1.5


@given(seed=st.integers(0, 999), mirrored=st.booleans())
def test_the_highest_rotation_peak_gives_the_example_and_its_pose(seed, mirrored):
    descriptors, corners = describe_artworks(), get_corners(ARTWORKS[4])
    view, query = describe_view(ARTWORKS[4][:, ::-1].copy() if mirrored else ARTWORKS[4], seed)
    peak = find_rotation_peaks(query, descriptors, np.arange(len(ARTWORKS)))[0]
    pose = (
        query["frame"]
        @ build_rotation(peak.angle, mirrored=mirrored)
        @ np.linalg.inv(descriptors["frame"][4])
    )
    assert (peak.row, peak.mirrored) == (4, mirrored)
    assert np.abs(transform_points(pose, corners) - view.outline[[1, 0, 3, 2] if mirrored else ...]).max() < 6


def test_the_quantised_index_skips_removed_and_excluded_rows():
    descriptors, index = describe_artworks(), QuantisedSubspaceIndex()
    index.put(
        np.arange(6), *(descriptors[name] for name in ("basis", "basis_weights", "mean_chroma", "has_colour"))
    )
    _, query = describe_view(ARTWORKS[1], 0)
    assert index.find_nearest(query, 1) == [1]
    assert index.find_nearest(query, 6, np.arange(6) == 3) == [3]
    index.remove(1)
    assert sorted(index.find_nearest(query, 6)) == [0, 2, 3, 4, 5]
