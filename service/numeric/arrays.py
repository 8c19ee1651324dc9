"""Array growth and sampling."""

import numpy as np

from service.numeric.types import Array

GROWTH_FACTOR = 3  # large, because the operating system does not commit untouched zero pages


def ensure_capacity(array: Array, row_count: int) -> Array:
    """Return `array`, or a zero-padded copy of it, with at least `row_count` rows."""
    if row_count <= len(array):
        return array
    grown = np.zeros((GROWTH_FACTOR * row_count, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


def sample_evenly(items: Array, count: int) -> Array:
    """At most `count` of the items, evenly spaced."""
    count = min(count, len(items))
    return items[(2 * np.arange(count) + 1) * len(items) // (2 * count)]
