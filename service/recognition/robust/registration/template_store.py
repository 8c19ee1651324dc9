"""Builds templates from working copies, behind one LRU cache for all collections of a process."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterable

from service.numeric.types import Array
from service.recognition.interface import FetchImage
from service.recognition.robust.global_features.records import get_outline
from service.recognition.robust.pyramid import ImagePyramid
from service.recognition.robust.registration.template import Template

CACHE_CAPACITY = 512  # examples, at 200 to 600 kB each

_cache: OrderedDict[tuple[object, str], list[Template]] = OrderedDict()
_cache_lock = threading.RLock()  # reentrant: the garbage collector may finalise a store while it is held


class TemplateStore:
    def __init__(self, fetch_image: FetchImage) -> None:
        self._fetch_image, self._owner = fetch_image, object()
        weakref.finalize(self, _evict_owner, self._owner)

    @staticmethod
    def has_free_capacity() -> bool:
        return len(_cache) < CACHE_CAPACITY

    def load_templates(self, example_id: str, records: Iterable[Array]) -> list[Template]:
        """Return a template for each region record, or none if the example has been deleted meanwhile."""
        key = self._owner, example_id
        with _cache_lock:
            if key in _cache:
                _cache.move_to_end(key)
                return _cache[key]
        if (pyramid := self.load_pyramid(example_id)) is None:
            return []
        templates = [
            Template(pyramid, get_outline(record), is_full_image=bool(record["descriptor"]["is_full_image"]))
            for record in records
        ]
        with _cache_lock:
            if not self.has_free_capacity():
                _cache.popitem(last=False)
            _cache[key] = templates
        return templates

    def load_pyramid(self, example_id: str) -> ImagePyramid | None:
        image = self._fetch_image(example_id)
        return None if image is None else ImagePyramid.from_image(image)

    def evict(self, example_id: str) -> None:
        with _cache_lock:
            _cache.pop((self._owner, example_id), None)


def _evict_owner(owner: object) -> None:
    with _cache_lock:
        for key in list(_cache):
            if key[0] is owner:
                _cache.pop(key, None)
