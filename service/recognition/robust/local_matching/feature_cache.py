"""An LRU cache of the stored local features of a collection that is too large to keep them all."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence

FetchLocalFeatures = Callable[[Sequence[int]], Sequence[bytes]]  # by example number; empty once it is deleted

CAPACITY = 1000  # examples, at up to 18 kB each


class FeatureCache:
    def __init__(self, fetch: FetchLocalFeatures) -> None:
        self._fetch, self._features = fetch, OrderedDict[int, bytes]()
        self._lock = threading.Lock()

    def load_features(self, examples: Sequence[int]) -> dict[int, bytes]:
        with self._lock:
            features = {each: self._features[each] for each in examples if each in self._features}
        if missing := [each for each in examples if each not in features]:
            features.update(zip(missing, self._fetch(missing), strict=True))
        with self._lock:
            for example, stored in features.items():
                self._features[example] = stored
                self._features.move_to_end(example)
            while len(self._features) > CAPACITY:
                self._features.popitem(last=False)
        return features

    def evict(self, examples: Iterable[int]) -> None:
        with self._lock:
            for example in examples:
                self._features.pop(example, None)
