"""Examples."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from api.dependencies import Context
from api.openapi import describe_binary_response
from api.parameters import Cursor, LabelFilter, Name, PageSize
from api.uploads.route import UploadRequest, register_upload_route
from service.collections import management
from service.collections.metadata import parse_metadata
from service.enrolment import Enroller
from service.imaging.drawing import create_thumbnail, encode_png
from service.serving import outlines
from ume_client.schemas.collections import Enrolment, Example, ExamplePage, ExampleUpdate
from ume_client.schemas.uploads import EnrolOptions

router = APIRouter(prefix="/v1/collections/{name}/examples", tags=["Examples"])

ExampleId = Annotated[str, Path(description="The example's `id`.")]


@register_upload_route(router, "", body="examples", options=EnrolOptions, response_model=Enrolment)
def enrol(request: UploadRequest[EnrolOptions]) -> Enrolment:
    """Add labelled images: one, several as multipart `images`, or a zip with a directory per label.

    They are visible to the next request on every replica. An upload that its class already holds is not added
    again, so the request is idempotent. One invalid image fails the whole request, unless `skip_invalid` is
    set. `warnings` names indistinguishable classes.
    """
    context, options, form = request.context, request.options, request.form
    uploads = form.get_uploads(options.filename, options.filename_encoding)
    enroller = Enroller(
        context.store, context.galleries, context.settings, request.name, request.collection_uid
    )
    return enroller.enrol(
        uploads,
        labels=form.get_values("label", options.label),
        metadata=[parse_metadata(text) for text in form.get_values("metadata", options.metadata)],
        region=form.parse_region(options, context.settings),
        skip_invalid=options.skip_invalid,
        lookalikes=options.lookalikes,
    )


@router.get("")
def list_examples(
    context: Context,
    name: Name,
    label: LabelFilter,
    class_id: Annotated[str | None, Query(description="Only this class's examples.")] = None,
    cursor: Cursor = None,
    limit: PageSize = 100,
) -> ExamplePage:
    """The examples, class by class in the order of enrolment."""
    examples, total, next_cursor = context.store.list_examples(name, cursor, limit, class_id, label)
    outlines.add_outlines(context.store, context.galleries, name, examples)
    return ExamplePage(examples=examples, total=total, next=next_cursor)


@router.get("/{example_id}")
def get_example(context: Context, name: Name, example_id: ExampleId) -> Example:
    """An example's label, size and outline."""
    example = context.store.get_example(name, example_id)
    outlines.add_outlines(context.store, context.galleries, name, [example])
    return example


@router.patch("/{example_id}")
def redraw_example(context: Context, name: Name, example_id: ExampleId, update: ExampleUpdate) -> Example:
    """Replace an example's region with a `polygon` or a `box`. Null restores the automatic outline.

    It is a 409 if the region needs pixels that were not stored.
    """
    outlines.redraw_example(context.store, context.galleries, name, example_id, update)
    return get_example(context, name, example_id)


@router.get(
    "/{example_id}/image",
    response_class=Response,
    responses=describe_binary_response("The image.", "image/png"),
)
def get_example_image(
    context: Context,
    name: Name,
    example_id: ExampleId,
    size: Annotated[
        int | None, Query(ge=1, le=4096, description="The longest side, for a thumbnail.")
    ] = None,
) -> Response:
    """The stored copy: upright, without metadata, perhaps smaller than the upload, with any mask as alpha."""
    image = context.store.read_image(name, example_id)
    if image is None:
        raise context.store.build_not_found_error(name, "example", example_id)
    content = encode_png(create_thumbnail(image, size) if size else image)
    return Response(content, media_type="image/png", headers={"Cache-Control": "no-store"})


@router.delete("/{example_id}", status_code=204)
def delete_example(context: Context, name: Name, example_id: ExampleId) -> None:
    """Delete an example and its pixels. A class goes with its last example."""
    management.delete_example(context.store, name, example_id)
