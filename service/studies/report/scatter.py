"""Scatter plots of two-dimensional embeddings, drawn with OpenCV.

They need no axes, and Matplotlib would spend longer on a comparison's 35 panels than its evaluation takes.
"""

from collections.abc import Iterable
from typing import get_args

import cv2
import numpy as np

from service.numeric.arrays import sample_evenly
from service.numeric.types import Array, Floats
from service.studies.cluster_metrics import scale_to_unit_range
from service.studies.report.palette import get_class_colour
from ume_client.schemas.jobs import EmbeddingName

_MAX_POINTS = 1500  # of each set in one panel
_PANEL_SIDE, _PANEL_GAP, _PADDING, _TITLE_HEIGHT, _FONT_SIZE = 228, 10, 12, 32, 15  # pixels
_VALIDATION_RADIUS, _TRAINING_RADIUS = 2, 4
_BLACK, _FRAME_COLOUR = (0, 0, 0), (211, 202, 197)  # BGR


def plot_scatter_row(
    descriptor: str, planes: Iterable[tuple[str, Floats]], labels: Array, training: Array, validation: Array
) -> bytes:
    """Return a PNG with a panel for each embedding's (n, 2) coordinates. Training points are outlined."""
    stride = _PANEL_SIDE + _PANEL_GAP
    canvas = np.full((_TITLE_HEIGHT + stride, stride * len(get_args(EmbeddingName)), 3), 255, np.uint8)
    colours = [tuple(bytes.fromhex(get_class_colour(label)[1:])[::-1]) for label in range(labels.max() + 1)]
    for column, (embedding, plane) in enumerate(planes):
        panel = canvas[:, column * stride : (column + 1) * stride].copy()
        title = f"{descriptor} · {'PCA' if embedding == 'none' else embedding}".upper()
        cv2.putText(
            panel, title, (0, _TITLE_HEIGHT - _FONT_SIZE // 2), _BLACK, cv2.FontFace("sans"), _FONT_SIZE
        )
        cv2.rectangle(panel, (0, _TITLE_HEIGHT, _PANEL_SIDE, _PANEL_SIDE), _FRAME_COLOUR)
        points = scale_to_unit_range(plane * (1, -1)) * (_PANEL_SIDE - 2 * _PADDING)
        centres = np.rint(points + np.array([_PADDING, _TITLE_HEIGHT + _PADDING])).astype(int).tolist()
        for index in sample_evenly(validation, _MAX_POINTS):
            cv2.circle(
                panel, centres[index], _VALIDATION_RADIUS, colours[labels[index]], cv2.FILLED, cv2.LINE_AA
            )
        for index in sample_evenly(training, _MAX_POINTS):
            cv2.circle(
                panel, centres[index], _TRAINING_RADIUS, colours[labels[index]], cv2.FILLED, cv2.LINE_AA
            )
            cv2.circle(panel, centres[index], _TRAINING_RADIUS, _BLACK, 1, cv2.LINE_AA)
        canvas[:, column * stride : (column + 1) * stride] = panel
    return cv2.imencode(".png", canvas)[1].tobytes()
