"""Classifying, detecting and comparing."""

from collections.abc import Callable, Iterator
from functools import partial

from fastapi import APIRouter, Response

from api import metrics
from api.openapi import describe_binary_response
from api.uploads.route import UploadRequest, register_upload_route
from service.errors import ServiceError, UnavailableError
from service.imaging.image import DecodedImage
from service.problems import convert_to_problem
from service.serving import stateless
from service.serving.crops import add_crops
from service.serving.gallery_replica import GalleryReplica
from service.uploads.upload import FULL_IMAGE, decode_upload
from ume_client.schemas.common import Problem
from ume_client.schemas.recognition import (
    BatchClassification,
    BatchDetection,
    BatchDetectionItem,
    BatchItem,
    Classification,
    Detection,
    Subspace,
    Verification,
)
from ume_client.schemas.settings import CollectionSettings
from ume_client.schemas.uploads import (
    BatchOptions,
    ClassifyOptions,
    DetectOptions,
    RecognitionOptions,
    SubspaceOptions,
    VerifyOptions,
)

router = APIRouter(prefix="/v1", tags=["Recognition"])

type Decoder = Callable[[int | None], DecodedImage]  # decodes a query to about that longest side

ANNOTATED_RESPONSE = describe_binary_response(
    "The result or, with `annotate=true`, the annotated query image.", "image/jpeg"
)


@register_upload_route(
    router,
    "/collections/{name}/classify",
    body="image",
    options=ClassifyOptions,
    response_model=Classification,
    responses=ANNOTATED_RESPONSE,
)
def classify(request: UploadRequest[ClassifyOptions]) -> Classification | Response:
    """Identify and locate the enrolled object in the image.

    `label` is null, with a `reason`, unless one class is verified. `matches` lists the nearest classes
    either way. If you know where the object is, pass a `box`, a `polygon` or a `mask`.
    """
    gallery, query = _load_gallery_and_query(request, detecting=False)
    result = _classify_query(gallery, request.options, query, partial(_decode_query, request))
    if request.options.annotate:
        annotation_image = _decode_query(request, stateless.ANNOTATED_SIDE)
        return _build_jpeg_response(
            stateless.annotate_query(annotation_image, [] if result.reason else result.matches[:1])
        )
    return result


@register_upload_route(
    router,
    "/collections/{name}/classify/batch",
    body="batch",
    options=BatchOptions,
    response_model=BatchClassification,
)
def classify_batch(request: UploadRequest[BatchOptions]) -> BatchClassification:
    """Classify many images. One that cannot be read gets an `error` and does not affect the others."""
    gallery = request.context.galleries.get_replica(request.name)
    side = gallery.method.get_query_side(detecting=False)
    outcomes = _process_batch(request, side, partial(_classify_query, gallery, request.options))
    return BatchClassification(
        results=[BatchItem(filename=name, result=result, error=error) for name, result, error in outcomes]
    )


@register_upload_route(
    router,
    "/collections/{name}/detect",
    body="image",
    options=DetectOptions,
    response_model=Detection,
    responses=ANNOTATED_RESPONSE,
)
def detect(request: UploadRequest[DetectOptions]) -> Detection | Response:
    """Find every enrolled object in the image, repeats and overlapping ones included."""
    gallery, query = _load_gallery_and_query(request, detecting=True)
    result = _detect_objects(gallery, request.options, query, partial(_decode_query, request))
    return (
        _build_jpeg_response(stateless.annotate_query(query, result.objects))
        if request.options.annotate
        else result
    )


@register_upload_route(
    router,
    "/collections/{name}/detect/batch",
    body="batch",
    options=RecognitionOptions,
    response_model=BatchDetection,
)
def detect_batch(request: UploadRequest[RecognitionOptions]) -> BatchDetection:
    """Detect in many images. One that cannot be read gets an `error` and does not affect the others."""
    gallery = request.context.galleries.get_replica(request.name)
    side = gallery.method.get_query_side(detecting=True)
    outcomes = _process_batch(request, side, partial(_detect_objects, gallery, request.options))
    return BatchDetection(
        results=[
            BatchDetectionItem(filename=name, result=result, error=error) for name, result, error in outcomes
        ]
    )


@register_upload_route(router, "/verify", body="pair", options=VerifyOptions, response_model=Verification)
def verify(request: UploadRequest[VerifyOptions]) -> Verification:
    """Test whether `b` shows the object of `a`, as if `a` were the only example. Nothing is stored."""
    limits = request.context.settings.limits
    request.form.reject_regions()
    first, second = (request.form.get_named_image(name).read(limits) for name in "ab")
    return stateless.verify_pair(first, second, CollectionSettings(**dict(request.options)), limits)


@register_upload_route(router, "/subspaces", body="image", options=SubspaceOptions, response_model=Subspace)
def subspace(request: UploadRequest[SubspaceOptions]) -> Subspace:
    """The image's universal manifold embedding: a subspace that no affine map of the image changes.

    `method=plain` gives the published T(f), from M indicator functions of the grey level.
    """
    settings = CollectionSettings(
        method=request.options.method, levels=request.options.levels, scene_search=False
    )
    return stateless.compute_subspace(_decode_query(request, None), settings)


def _load_gallery_and_query(
    request: UploadRequest[ClassifyOptions] | UploadRequest[DetectOptions], *, detecting: bool
) -> tuple[GalleryReplica, DecodedImage]:
    return request.context.galleries.get_replica_and_query(
        request.name, lambda method: _decode_query(request, method.get_query_side(detecting=detecting))
    )


def _decode_query(
    request: UploadRequest[ClassifyOptions] | UploadRequest[DetectOptions] | UploadRequest[SubspaceOptions],
    target_side: int | None,
) -> DecodedImage:
    settings = request.context.settings
    data = request.form.get_single_image().read(settings.limits)
    return decode_upload(
        data, request.form.parse_region(request.options, settings), settings.limits, target_side
    )


def _process_batch[Result](
    request: UploadRequest[BatchOptions] | UploadRequest[RecognitionOptions],
    target_side: int | None,
    process: Callable[[DecodedImage, Decoder], Result],
) -> Iterator[tuple[str | None, Result | None, Problem | None]]:
    """Yield each upload's file name, and its result or its error."""
    limits = request.context.settings.limits
    request.form.reject_regions()
    for upload in request.form.get_uploads():
        try:
            decode = partial(decode_upload, upload.read(limits), FULL_IMAGE, limits)
            result = process(decode(target_side), decode)
        except UnavailableError:
            raise  # not this image's error: the client must retry the request
        except ServiceError as error:
            yield upload.filename, None, convert_to_problem(error)
        else:
            yield upload.filename, result, None


def _classify_query(
    gallery: GalleryReplica, options: BatchOptions, query: DecodedImage, decode: Decoder
) -> Classification:
    result = gallery.classify(query, options.limit, options)
    metrics.get_verdict_counter(result.reason).inc()
    if options.crop and result.reason is None:
        add_crops(result.matches[:1], query, decode)
    return result


def _detect_objects(
    gallery: GalleryReplica, options: RecognitionOptions, query: DecodedImage, decode: Decoder
) -> Detection:
    result = gallery.detect(query, options)
    if options.crop:
        add_crops(result.objects, query, decode)
    return result


def _build_jpeg_response(content: bytes) -> Response:
    return Response(content, media_type="image/jpeg")
