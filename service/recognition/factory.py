"""Construction of a recognition method from collection settings."""

from service.recognition.interface import Method
from service.recognition.plain import PlainMethod
from ume_client.schemas.settings import CollectionSettings


def build_method(settings: CollectionSettings, model: bytes | None = None) -> Method:
    """Return the method of `settings`. `embedded` requires the `model` that a refit job fitted."""
    if settings.method == "plain":
        return PlainMethod(settings)
    if settings.method == "robust":
        from service.recognition.robust.method import RobustMethod

        return RobustMethod(settings)
    from service.recognition.embedded.method import EmbeddedMethod

    return EmbeddedMethod(settings, model)


def needs_refit(old: CollectionSettings, new: CollectionSettings) -> bool:
    """Return whether features extracted under `old` are invalid under `new`."""
    if old.method != new.method:
        return True
    if new.method == "plain":
        return old.levels != new.levels
    if new.method == "robust":
        return new.scene_search and not old.scene_search
    return (old.descriptor, old.embedding, old.dimensions) != (new.descriptor, new.embedding, new.dimensions)
