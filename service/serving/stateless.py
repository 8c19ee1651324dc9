"""Operations on images that need no collection: verification, subspaces and annotation."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from service.collections.features import build_packed_source, extract_features
from service.errors import NoObjectError, prefix_errors
from service.imaging.drawing import create_thumbnail, draw_outlines, encode_jpeg
from service.imaging.image import DecodedImage
from service.imaging.limits import Limits
from service.numeric.geometry import build_rectangle, invert_transform, transform_points
from service.recognition.factory import build_method
from service.recognition.in_memory import build_gallery
from service.recognition.interface import ClassificationResult, Entry, Method, QueryOptions, Source
from service.recognition.plain import compute_image_moments
from service.serving.gallery_replica import to_match_schema
from service.store.records import unpack_basis, unpack_source
from service.ume.moments import compute_level_moments
from service.ume.subspaces import compute_column_space, compute_projection
from service.uploads.upload import FULL_IMAGE, decode_upload
from ume_client.schemas.recognition import Match, Subspace, Verification
from ume_client.schemas.settings import CollectionSettings

ANNOTATED_SIDE = 2048


def verify_pair(first: bytes, second: bytes, settings: CollectionSettings, limits: Limits) -> Verification:
    """Classify the second image in a gallery of the first alone, and then the reverse.

    An example is best shown alone, and either image may be the cluttered one.
    """
    method = build_method(settings.model_copy(update={"scene_search": False}))
    options = QueryOptions(settings.min_score, settings.min_visible_fraction)
    with prefix_errors("b"):
        query = decode_upload(second, FULL_IMAGE, limits, method.get_query_side(detecting=False))
    with prefix_errors("a"):
        source = unpack_source(build_packed_source(decode_upload(first, FULL_IMAGE, limits)))
        result = _classify_against(method, source, query, options)
    if result.reason and settings.scene_search and settings.method == "robust":
        method = build_method(settings)  # only now are local features worth their cost
        result = _classify_against(method, source, query, options)
        if result.reason in (None, "unknown") and not (settings.min_scale or settings.max_scale):
            # A cluttered example can match too, but with a lower score and a less exact pose.
            reverse = _classify_reversed(method, source, query, options)
            if reverse and (result.reason or reverse.matches[0].score > result.matches[0].score):
                result = reverse
    fields = {"score": 0, "distance": None, "transform": None, "outline": None}
    if result.matches:
        fields = to_match_schema(result.matches[0], "a").model_dump(include=set(fields))
    return Verification.model_validate({"same": result.reason is None, "reason": result.reason, **fields})


def _classify_against(
    method: Method, source: Source, query: DecodedImage, options: QueryOptions
) -> ClassificationResult:
    entry = Entry("a", "a", method.extract_features(source))
    return build_gallery(method, [entry], lambda _: source.image).classify(query, 1, options)


def _classify_reversed(
    method: Method, source: Source, query: DecodedImage, options: QueryOptions
) -> ClassificationResult | None:
    """Return an accepted match of `query`'s object in `source`, with its pose mapped to `query`."""
    try:
        result = _classify_against(method, source._replace(image=query), source.image, options)
    except NoObjectError:
        return None
    if result.reason:
        return None
    match = result.matches[0]
    assert match.transform is not None and match.outline is not None
    transform = invert_transform(match.transform)
    outline = transform_points(transform, match.outline)
    return ClassificationResult(
        [replace(match, transform=transform / transform[2, 2], outline=outline)], None
    )


def compute_subspace(image: DecodedImage, settings: CollectionSettings) -> Subspace:
    """The subspace that the image would have as an example. Under `plain` even a blank image has one."""
    moments = None
    if settings.method == "plain":
        moments = compute_level_moments(compute_image_moments(image), settings.levels)
        basis = compute_column_space(moments)
    else:
        basis = unpack_basis(extract_features(build_method(settings), build_packed_source(image)).basis)
    return Subspace(
        moments=None if moments is None else moments.tolist(),
        basis=basis.tolist(),
        projection=compute_projection(basis).tolist(),
        rank=basis.shape[1],
    )


def annotate_query(query: DecodedImage, matches: Iterable[Match]) -> bytes:
    """A JPEG of the query with each match's outline and label. A match that has no outline is the frame."""
    outlines = [(match.label, np.array(match.outline or build_rectangle(*query.size))) for match in matches]
    return encode_jpeg(draw_outlines(create_thumbnail(query, ANNOTATED_SIDE), outlines))
