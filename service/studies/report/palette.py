"""One colour for each class, the same in every figure and in the page's key."""

import colorsys


def get_class_colour(class_index: int) -> str:
    """Return a hex colour. Golden-angle hue steps and three lightness levels keep classes distinct."""
    lightness = (0.45, 0.65, 0.3)[class_index % 3]
    channels = colorsys.hls_to_rgb((0.58 + 0.382 * class_index) % 1, lightness, 0.75)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
