"""A study as one HTML page, with no script and nothing to fetch."""

import base64
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

import cv2
import jinja2
import numpy as np

from service.imaging.drawing import create_thumbnail, encode_jpeg
from service.imaging.image import DecodedImage
from service.studies.report.palette import get_class_colour
from ume_client.schemas.jobs import Job

_THUMBNAIL_SIDE = 64


def render_html(job: Job, figures: Mapping[str, bytes], thumbnails: Iterable[DecodedImage | None]) -> str:
    """`thumbnails` has an image for each charted class, or None where its example has been deleted."""
    return (
        _load_templates()
        .get_template(f"{job.kind}.html")
        .render(
            job=job,
            request=job.request,
            result=job.result,
            figures={name: _build_data_url(png, "png") for name, png in figures.items()},
            thumbnails=[
                thumbnail
                and _build_data_url(encode_jpeg(create_thumbnail(thumbnail, _THUMBNAIL_SIDE), 80), "jpeg")
                for thumbnail in thumbnails
            ],
        )
    )


def render_evaluation_html(job: Job, plot: bytes, images: Iterable[Iterable[DecodedImage | None]]) -> str:
    """`images` has, for each failure, the query, its best match's example and its own class's example."""
    urls = [[each and _build_data_url(encode_jpeg(each, 80), "jpeg") for each in row] for row in images]
    template = _load_templates().get_template("evaluation.html")
    return template.render(
        job=job, request=job.request, result=job.result, plot=_build_data_url(plot, "png"), images=urls
    )


@cache
def _load_templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "percent": "{:.1%}".format,
        "measure": lambda value: (
            f"{value:,.0f}" if value >= 100 else f"{value:.4f}" if value < 1 else f"{value:.2f}"
        ),
        "heat_map": _render_heat_map,
        "class_colour": get_class_colour,
    }
    return templates


def _render_heat_map(distances: list[list[float]]) -> str:
    """One pixel for each pair of classes, which the page enlarges."""
    intensities = np.array(distances) * 255 / (np.max(distances) or 1)
    coloured = cv2.applyColorMap(intensities.astype(np.uint8), cv2.COLORMAP_VIRIDIS)
    return _build_data_url(cv2.imencode(".png", coloured)[1].tobytes(), "png")


def _build_data_url(file: bytes, image_format: str) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(file).decode()}"
