"""Whether a class can be told from its mirror image."""

import numpy as np

from service.numeric.arrays import sample_evenly
from service.recognition.robust.retrieval.example_index import (
    SAME_IMAGE_CORRELATION,
    ClassEntry,
    ExampleIndex,
)
from service.recognition.robust.retrieval.rotation import find_rotation_peaks

MAX_EXAMPLE_COUNT = 12
PEAKS_PER_ROW = 4
MIN_SOLID_VARIABILITY = 0.2  # below this the class is flat, and its pixels show exactly which way it lies


def is_mirror_symmetric(index: ExampleIndex, entry: ClassEntry) -> bool:
    """Return whether some example, mirrored, resembles one of them as much as they resemble each other.

    A symmetric solid, seen from the left, is the mirror image of its view from the right.
    """
    if (variability := index.get_variability(entry)) < MIN_SOLID_VARIABILITY:
        return False
    rows = sample_evenly(np.array([each.rows[0] for each in entry.examples]), MAX_EXAMPLE_COUNT)
    descriptors, threshold = (
        index.records["descriptor"],
        SAME_IMAGE_CORRELATION - variability**2,
    )
    return any(
        peak.mirrored and peak.correlation >= threshold
        for row in rows
        for peak in find_rotation_peaks(descriptors[row], descriptors, rows, PEAKS_PER_ROW)
    )
