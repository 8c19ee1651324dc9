"""Draws a match's outline and differences on its query."""

import cv2
import numpy as np

from service.imaging.drawing import draw_outlines
from service.imaging.image import DecodedImage
from service.imaging.roi import to_pixel_coordinates
from ume_client.schemas.recognition import Match

_OUTLINE_COLOUR, _DIFFERENCE_COLOUR, _BORDER_COLOUR = (0, 200, 255), (255, 0, 170), (16, 16, 16)
_PIXELS_PER_LINE_WIDTH = 400
_MAX_COORDINATE_RATIO = 8  # to the image's side; keeps a degenerate outline within int32


def draw_match(query: DecodedImage, match: Match | None) -> DecodedImage:
    """Return an RGB copy of `query`, with the outline in blue and the differences in magenta."""
    canvas = draw_outlines(query, [])
    if match is None:
        return canvas
    side = max(canvas.pixels.shape)
    line_width, limit = 1 + side // _PIXELS_PER_LINE_WIDTH, _MAX_COORDINATE_RATIO * side
    outlines = [match.outline] if match.outline else []
    for polygons, colour in ((outlines, _OUTLINE_COLOUR), (match.differences, _DIFFERENCE_COLOUR)):
        corners = [
            np.rint(to_pixel_coordinates(query, np.array(polygon)).clip(-limit, limit)).astype(np.int32)
            for polygon in polygons
        ]
        cv2.polylines(canvas.pixels, corners, True, _BORDER_COLOUR, line_width + 1, cv2.LINE_AA)
        cv2.polylines(canvas.pixels, corners, True, colour, line_width, cv2.LINE_AA)
    return canvas
