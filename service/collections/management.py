"""Creating and configuring collections, updating classes, and deleting."""

from collections.abc import Callable, Mapping

from service.collections.metadata import check_metadata
from service.errors import ConflictError, InvalidInputError, TooLargeError
from service.recognition.factory import build_method, needs_refit
from service.store import lifecycle
from service.store.collection_reader import Store
from service.store.collection_writer import CollectionWriter, MutableClass
from service.store.keys import CollectionKeys
from service.store.records import FORMAT, CollectionRecord, generate_id, get_current_time
from service.store.transactions import WriteConflictError, retry_on_conflict
from ume_client.schemas.collections import ClassSummary
from ume_client.schemas.common import Metadata
from ume_client.schemas.settings import CollectionSettings


def build_collection_record(name: str, settings: CollectionSettings, signature: str) -> CollectionRecord:
    return CollectionRecord(
        name=name,
        uid=generate_id(),
        epoch=generate_id(),
        signature=signature,
        settings=settings,
        created=get_current_time(),
    )


def configure_collection(
    store: Store, name: str, changes: Mapping[str, object]
) -> tuple[CollectionRecord, bool]:
    """Create collection `name` or apply `changes` to its settings. Return it and whether it is new."""

    def try_write() -> tuple[CollectionRecord, bool]:
        if store.find_collection(name):
            return _update_settings(store, name, changes), False
        settings = merge_settings(CollectionSettings(), changes)
        record = build_collection_record(name, settings, build_method(settings).signature)
        lifecycle.create_collection(store, CollectionKeys(name), record)
        return record, True

    return retry_on_conflict(try_write)


def upgrade_format(store: Store, name: str) -> None:
    """Raise the collection to `FORMAT`. Call this before storing what an earlier release would drop.

    The new epoch makes a running process of that release reload the collection, and so reject it.
    """

    def try_write() -> None:
        old, model = store.get_collection_with_model(name)
        if old.format < FORMAT:
            new = old.start_epoch(old.settings, old.signature, keeps_indexes=True)
            lifecycle.update_collection(store, old, new, model, if_empty=False)

    if store.get_collection(name).format < FORMAT:
        retry_on_conflict(try_write)


def delete_collection(store: Store, name: str) -> None:
    retry_on_conflict(lambda: lifecycle.delete_collection(store, store.get_collection(name)))


def delete_example(store: Store, name: str, example_id: str) -> None:
    def apply_change(writer: CollectionWriter) -> None:
        writer.delete_examples(writer.load_class_of_example(example_id), [example_id])

    _edit_collection(store, name, apply_change)


def delete_class(store: Store, name: str, class_id: str) -> None:
    def apply_change(writer: CollectionWriter) -> None:
        source_class = _load_class(store, name, writer, class_id)
        writer.delete_examples(source_class, source_class.members)

    _edit_collection(store, name, apply_change)


def update_class(
    store: Store,
    name: str,
    class_id: str,
    *,
    label: str | None = None,
    metadata: Metadata | None = None,
    merge: bool = False,
) -> ClassSummary:
    """Set a class's `label` and `metadata`; None leaves one unchanged."""

    def apply_change(writer: CollectionWriter) -> ClassSummary:
        target = source_class = _load_class(store, name, writer, class_id)
        if label is not None:
            target = writer.load_classes_by_label([label]).get(label, source_class)
            if target.id == source_class.id:
                writer.rename_class(target, label)
            elif merge:
                writer.merge_classes(source_class, target)
                if metadata is None:
                    writer.set_metadata(target, _merge_metadata(source_class, target))
            else:
                raise ConflictError(f"Another class is labelled {label!r}. To join the two, set merge=true.")
        if metadata is not None:
            writer.set_metadata(target, metadata)
        if not target.members:
            raise WriteConflictError
        return ClassSummary(
            id=target.id,
            label=target.label,
            count=len(target.members),
            example=min(target.members),
            metadata=target.metadata,
        )

    if label is None and metadata is None:
        raise InvalidInputError(
            "Give `label`, `metadata` or both. To clear the metadata, send {} as its value."
        )
    if metadata:
        check_metadata(metadata)
        upgrade_format(store, name)
    return _edit_collection(store, name, apply_change)


def _merge_metadata(source_class: MutableClass, target: MutableClass) -> Metadata:
    metadata = source_class.metadata | target.metadata
    try:
        check_metadata(metadata)
    except TooLargeError as error:
        raise ConflictError(f"After the merge, {error} Send the merged class's `metadata` as well.") from None
    return metadata


def _edit_collection[Result](
    store: Store, name: str, apply_change: Callable[[CollectionWriter], Result]
) -> Result:
    def try_write() -> Result:
        writer = CollectionWriter(store, CollectionKeys(name), store.get_collection(name).epoch)
        result = apply_change(writer)
        writer.commit()
        return result

    return retry_on_conflict(try_write)


def _load_class(store: Store, name: str, writer: CollectionWriter, class_id: str) -> MutableClass:
    if found := writer.load_classes_by_id([class_id]).get(class_id):
        return found
    raise store.build_not_found_error(name, "class", class_id)


def merge_settings(settings: CollectionSettings, changes: Mapping[str, object]) -> CollectionSettings:
    settings = CollectionSettings.model_validate({**settings.model_dump(), **changes})
    if settings.min_scale and settings.max_scale and settings.min_scale > settings.max_scale:
        raise InvalidInputError(
            f"min_scale ({settings.min_scale}) is above max_scale ({settings.max_scale})."
        )
    return settings


def _update_settings(store: Store, name: str, changes: Mapping[str, object]) -> CollectionRecord:
    old, model = store.get_collection_with_model(name)
    settings = merge_settings(old.settings, changes)
    if settings == old.settings:
        lifecycle.confirm_collection(store, name)
        return old
    requires_refit = needs_refit(old.settings, settings)
    if requires_refit and old.examples:
        raise ConflictError(
            f"The collection {name!r} has examples, and these settings change how they are described. "
            'Submit a refit job, which keeps them: POST /v1/jobs with {"kind": "refit", ...}.'
        )
    model = None if requires_refit else model
    signature = build_method(settings, model).signature
    if not requires_refit and old.signature != build_method(old.settings, model).signature:
        signature = old.signature  # another release's features, not yet upgraded
    keeps_indexes = not requires_refit and settings.scene_search == old.settings.scene_search
    new = old.start_epoch(settings, signature, keeps_indexes=keeps_indexes)
    lifecycle.update_collection(store, old, new, model, if_empty=requires_refit)
    return new
