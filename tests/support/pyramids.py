import numpy as np

from service.numeric.geometry import build_rectangle
from service.recognition.robust.pyramid import ImagePyramid
from service.recognition.robust.registration.template import Template


def build_pyramid(pixels):
    return ImagePyramid(np.ascontiguousarray(pixels), None, np.eye(3))


def build_template(pixels):
    return Template(build_pyramid(pixels), build_rectangle(*pixels.shape[1::-1]), is_full_image=True)
