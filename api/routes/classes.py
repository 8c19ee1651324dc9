"""Classes."""

from typing import Annotated

from fastapi import APIRouter, Path, Query

from api.dependencies import Context
from api.parameters import Cursor, LabelFilter, Name, PageSize
from service.collections import management
from service.serving.metadata_index import parse_filter
from service.ume.subspaces import compute_projection
from service.uploads.labels import normalise_label
from ume_client.schemas.collections import ClassDetail, ClassPage, ClassSummary, ClassUpdate
from ume_client.schemas.uploads import RecognitionOptions

MAX_SEARCH_LENGTH = 1000

router = APIRouter(prefix="/v1/collections/{name}/classes", tags=["Classes"])

ClassId = Annotated[str, Path(description="The class's `id`. It stays the same when the class is renamed.")]
Search = Annotated[
    str,
    Query(
        max_length=MAX_SEARCH_LENGTH,
        description="Only labels that contain this, whatever its case and accents.",
    ),
]
FilterConditions = Annotated[
    list[str] | None, Query(alias="filter", description=RecognitionOptions.model_fields["filter"].description)
]


@router.get("")
def list_classes(
    context: Context,
    name: Name,
    label: LabelFilter,
    search: Search = "",
    conditions: FilterConditions = None,
    cursor: Cursor = None,
    limit: PageSize = 100,
) -> ClassPage:
    """The classes, by label."""
    if search or conditions:
        metadata_filter = parse_filter(conditions or ())
        class_ids, total, next_cursor = context.galleries.get_replica(name).search_classes(
            search, metadata_filter, label=label, cursor=cursor, limit=limit
        )
        classes = context.store.read_classes(name, class_ids)
    else:
        classes, total, next_cursor = context.store.list_classes(name, cursor, limit, label)
    return ClassPage(classes=classes, total=total, next=next_cursor)


@router.get("/{class_id}")
def get_class(context: Context, name: Name, class_id: ClassId) -> ClassDetail:
    """A class with its mean projection matrix, which follows every enrolment and deletion."""
    summary, mean = context.store.get_class_with_mean(name, class_id)
    if mean is None:
        return ClassDetail(**dict(summary), projection=None, rank=None)
    return ClassDetail(**dict(summary), projection=compute_projection(mean).tolist(), rank=mean.shape[1])


@router.patch("/{class_id}", name="rename_class")  # generated clients name their method after it
def update_class(
    context: Context,
    name: Name,
    class_id: ClassId,
    update: ClassUpdate,
    merge: Annotated[bool, Query(description="The same as `merge` in the body.")] = False,
) -> ClassSummary:
    """Set a class's label, its metadata or both.

    If another class has that label, this is a 409 unless `merge` is true.
    After a merge the response is the merged class, which has the other class's id.
    """
    label = None if update.label is None else normalise_label(update.label, context.settings.max_label_length)
    return management.update_class(
        context.store, name, class_id, label=label, metadata=update.metadata, merge=merge or update.merge
    )


@router.delete("/{class_id}", status_code=204)
def delete_class(context: Context, name: Name, class_id: ClassId) -> None:
    """Delete a class with its examples and their pixels."""
    management.delete_class(context.store, name, class_id)
