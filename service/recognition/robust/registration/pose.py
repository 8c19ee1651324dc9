"""A hypothesis of where an example lies in a query."""

from typing import NamedTuple

from service.numeric.geometry import compute_local_scales
from service.numeric.types import Floats

MAX_DEPTH_VARIATION = 0.7  # of the projective depth at the grid's centre
MIN_GRID_STEP = 0.05  # query pixels to one grid pixel


class PoseHypothesis(NamedTuple):
    row: int  # of the example's first region record
    transform: Floats  # 3×3, from the example's pixels to the query's
    is_partial: bool = False  # it rests on a part of the example, so the rest need not match
    support: float = 0.0  # the local feature matches behind it that few other classes share


def is_pose_plausible(to_image: Floats, shape: tuple[int, int]) -> bool:
    """Return whether the whole grid lies in front of the camera, and is not collapsed to a line."""
    minor_scale = compute_local_scales(to_image, shape[1] / 2, shape[0] / 2)[1]
    return compute_depth_variation(to_image, shape) < MAX_DEPTH_VARIATION and abs(minor_scale) > MIN_GRID_STEP


def compute_depth_variation(to_image: Floats, shape: tuple[int, int]) -> float:
    """Return the relative difference between the projective depths at the grid's corners and centre."""
    (height, width), (slope_x, slope_y, offset) = shape, to_image[2].tolist()
    centre_depth = abs(offset + (slope_x * width + slope_y * height) / 2)
    return float((abs(slope_x) * width + abs(slope_y) * height) / 2 / (centre_depth + 1e-12))
