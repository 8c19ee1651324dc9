"""Collections."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Response
from fastapi.responses import StreamingResponse

from api.dependencies import Context
from api.openapi import describe_binary_response
from api.parameters import Cursor, Name, PageSize
from api.uploads.route import UploadRequest, build_json_response, register_upload_route
from service.collections import management, transfer
from service.store.records import CollectionRecord
from ume_client.schemas.collections import Collection, CollectionPage
from ume_client.schemas.settings import CollectionSettings
from ume_client.schemas.uploads import Options

router = APIRouter(prefix="/v1/collections", tags=["Collections"])

CREATED_RESPONSE: dict[int | str, dict[str, Any]] = {
    201: {"model": Collection, "description": "The collection is new."}
}
SETTINGS_EXAMPLES = {
    "default": {"summary": "The default", "value": {}},
    "paper": {"summary": "The mean UME as published", "value": {"method": "plain", "levels": 50}},
    "camera": {
        "summary": "Parts on a plain belt under a fixed camera",
        "value": {"scene_search": False, "min_scale": 0.9, "max_scale": 1.1, "max_stretch": 1.1},
    },
}


@router.get("")
def list_collections(context: Context, cursor: Cursor = None, limit: PageSize = 100) -> CollectionPage:
    """The collections, by name."""
    records, total, next_cursor = context.store.list_collections(cursor, limit)
    return CollectionPage(
        collections=[_to_collection_schema(record) for record in records], total=total, next=next_cursor
    )


@router.put("/{name}", responses=CREATED_RESPONSE)
def put_collection(
    context: Context,
    name: Name,
    response: Response,
    settings: Annotated[CollectionSettings | None, Body(openapi_examples=SETTINGS_EXAMPLES)] = None,
) -> Collection:
    """Create a collection, or change its settings. Settings that are left out stay as they are.

    Once it has examples, a change of `method` or `levels`, or turning `scene_search` on, is a 409: a `refit`
    job does those.
    """
    changes = settings.model_dump(exclude_unset=True) if settings else {}
    record, created = management.configure_collection(context.store, name, changes)
    response.status_code = 201 if created else 200
    return _to_collection_schema(record)


@router.get("/{name}")
def get_collection(context: Context, name: Name) -> Collection:
    """A collection's settings and size."""
    return _to_collection_schema(context.store.get_collection(name))


@router.delete("/{name}", status_code=204)
def delete_collection(context: Context, name: Name) -> None:
    """Delete a collection with its examples and their pixels."""
    management.delete_collection(context.store, name)


@router.get(
    "/{name}/export",
    response_class=Response,
    responses=describe_binary_response("The archive.", "application/zip"),
)
def export_collection(context: Context, name: Name) -> Response:
    """Download the settings and examples as one archive, which this and every later release can import."""
    headers = {"Content-Disposition": f'attachment; filename="{name}.ume.zip"'}
    return StreamingResponse(transfer.export_collection(context.store, name), 200, headers, "application/zip")


@register_upload_route(
    router,
    "/{name}/import",
    body="archive",
    options=Options,
    response_model=Collection,
    responses=CREATED_RESPONSE,
)
def import_collection(request: UploadRequest[Options]) -> Response:
    """Make a collection from an exported archive, with the same ids and the same results.

    The import is atomic. The name must be free or its collection empty; a repeat is a 200.
    """
    store, file = request.context.store, request.form.get_single_image().file
    created = transfer.import_collection(store, request.context.settings, request.name, file)
    return build_json_response(
        _to_collection_schema(store.get_collection(request.name)), 201 if created else 200
    )


def _to_collection_schema(record: CollectionRecord) -> Collection:
    return Collection(**dict(record.settings), **dict(record))
