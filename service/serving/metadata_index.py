"""Metadata filters, and the inverted index that resolves them to class ids."""

import contextlib
import re
import threading
import unicodedata
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator

from service.errors import InvalidInputError
from service.numeric.mapped_table import MappedTable, OverlayDict
from ume_client.schemas.common import Metadata

type Term = tuple[str, str | float]  # a key and one value; 1 and 1.0 are the same term
type MetadataFilter = frozenset[frozenset[Term]]  # a conjunction of alternatives

_MAX_CACHED_FILTERS = 32
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")


def parse_filter(conditions: Iterable[str]) -> MetadataFilter:
    """Parse `key:value` conditions. A value that spells a number matches that number and that string."""
    terms_by_key: dict[str, set[Term]] = defaultdict(set)
    for condition in conditions:
        key, colon, value = _normalise_text(condition).partition(":")
        if not key or not colon:
            raise InvalidInputError(
                f"`filter` must be key:value, such as set:alpha, not {condition[:100]!r}."
            )
        terms_by_key[key].add((key, value))
        if number := _JSON_NUMBER.fullmatch(value):
            with contextlib.suppress(ValueError):  # more digits than any stored integer has
                terms_by_key[key].add((key, float(value) if number.lastindex else int(value)))
    return frozenset(map(frozenset, terms_by_key.values()))


class MetadataIndex:
    """Each class's metadata. `resolve_filter` calls may run concurrently; `put` must run alone."""

    def __init__(self, table: MappedTable | None = None) -> None:
        self.by_class = OverlayDict[Metadata](table)  # without the classes that have none
        self._postings: dict[Term, set[str]] | None = None  # built by the first filter
        self._resolved = OrderedDict[MetadataFilter, frozenset[str]]()  # an LRU cache
        self._lock = threading.Lock()

    def resolve_filter(self, metadata_filter: MetadataFilter) -> frozenset[str]:
        """A repeated filter gets the same object, because galleries cache their masks by its identity."""
        with self._lock:
            if metadata_filter not in self._resolved:
                if len(self._resolved) == _MAX_CACHED_FILTERS:
                    self._resolved.popitem(last=False)
                self._resolved[metadata_filter] = self._intersect_postings(metadata_filter)
            self._resolved.move_to_end(metadata_filter)
            return self._resolved[metadata_filter]

    def put(self, class_id: str, metadata: Metadata | None) -> None:
        previous = self.by_class.pop(class_id, None)
        if metadata:
            self.by_class[class_id] = metadata
        if self._postings is None:
            return
        old_terms, new_terms = set(_extract_terms(previous or {})), set(_extract_terms(metadata or {}))
        for term in old_terms - new_terms:
            self._postings[term].remove(class_id)
            if not self._postings[term]:
                del self._postings[term]
        for term in new_terms - old_terms:
            self._postings[term].add(class_id)
        if old_terms != new_terms:
            self._resolved.clear()

    def _intersect_postings(self, metadata_filter: MetadataFilter) -> frozenset[str]:
        postings = self._get_postings()
        groups = [[postings[term] for term in terms if term in postings] for terms in metadata_filter]
        smallest, *others = sorted(groups, key=lambda group: sum(map(len, group)))
        class_ids: set[str] = set().union(*smallest)
        for group in others:
            class_ids = set().union(*(class_ids & posting for posting in group))
        return frozenset(class_ids)

    def _get_postings(self) -> dict[Term, set[str]]:
        if self._postings is None:
            self._postings = defaultdict(set)
            for class_id, metadata in self.by_class.read_items():
                for term in _extract_terms(metadata):
                    self._postings[term].add(class_id)
        return self._postings


def _extract_terms(metadata: Metadata) -> Iterator[Term]:
    for raw_key, value in metadata.items():
        key = _normalise_text(raw_key)
        for item in value if isinstance(value, list) else [value]:
            match item:
                case str():
                    yield key, _normalise_text(item)
                case bool():
                    yield key, "true" if item else "false"
                case None:
                    yield key, "null"
                case int() | float():
                    yield key, item


def _normalise_text(text: str) -> str:
    return unicodedata.normalize("NFC", text)
