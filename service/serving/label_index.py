"""Substring search over sorted labels, ignoring case and accents."""

import bisect
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from itertools import batched
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array, Bytes

type LabelledClass = tuple[str, str]  # a label and its class id

_BLOCK_SIZE = 4096  # labels; a change re-encodes one block, which is split at twice this size
# Letters whose stroke or ligature Unicode does not decompose.
_BASE_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "\N{LATIN SMALL LETTER DOTLESS I}": "i", "æ": "ae", "œ": "oe"}
)


class SearchResult(NamedTuple):
    classes: list[LabelledClass]  # in label order
    total: int  # including those before the cursor and beyond the limit


def fold_text(text: str) -> str:
    """Return `text` without case, accents or compatibility forms."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return "".join(each for each in decomposed if not unicodedata.combining(each)).translate(_BASE_LETTERS)


class _EncodedTexts(NamedTuple):
    data: Bytes  # the folded texts in UTF-8, concatenated
    offsets: Array  # (texts + 1,)
    signatures: Array  # (texts,) Bloom filters of each text's byte pairs


class _Block:
    def __init__(self, classes: Iterable[LabelledClass]) -> None:
        self.classes = list(classes)

    @cached_property
    def encoded(self) -> _EncodedTexts:
        return _encode_texts(label for label, _ in self.classes)


class LabelIndex:
    """Searches may run concurrently; a change must run alone."""

    def __init__(self, classes: Iterable[LabelledClass]) -> None:
        self._blocks = [_Block(block) for block in batched(sorted(classes), _BLOCK_SIZE, strict=False)]

    def add(self, item: LabelledClass) -> None:
        index = self._find_block(item)
        classes = self._blocks[index].classes if self._blocks else []
        bisect.insort(classes, item)
        parts = (
            [classes] if len(classes) < 2 * _BLOCK_SIZE else [classes[:_BLOCK_SIZE], classes[_BLOCK_SIZE:]]
        )
        self._blocks[index : index + 1] = map(_Block, parts)

    def remove(self, item: LabelledClass) -> None:
        index = self._find_block(item)
        classes = self._blocks[index].classes
        del classes[bisect.bisect_left(classes, item)]
        self._blocks[index : index + 1] = [_Block(classes)] if classes else []

    def search(self, text: str, after: str, limit: int) -> SearchResult:
        """Return the first `limit` classes whose label contains `text` and sorts after the label `after`."""
        pattern, _, (signature,) = _encode_texts([text])
        found: list[LabelledClass] = []
        total = 0
        for block in self._blocks:
            rows = _find_matching_rows(*block.encoded, pattern, signature)
            total += len(rows)
            if len(rows) and len(found) < limit:
                start = rows.searchsorted(bisect.bisect_right(block.classes, after, key=itemgetter(0)))
                found += [block.classes[row] for row in rows[start : start + limit - len(found)].tolist()]
        return SearchResult(found, total)

    def _find_block(self, item: LabelledClass) -> int:
        return max(bisect.bisect_right(self._blocks, item, key=lambda block: block.classes[0]) - 1, 0)


def _encode_texts(texts: Iterable[str]) -> _EncodedTexts:
    folded = [fold_text(text).encode() for text in texts]
    data = np.frombuffer(b"".join(folded), np.uint8)
    offsets = np.cumsum([0, *map(len, folded)], dtype=np.uint32)
    return _EncodedTexts(data, offsets, _compute_signatures(data, offsets))


@jit_compile
def _compute_signatures(data: Bytes, offsets: Array) -> Array:
    signatures = np.zeros(len(offsets) - 1, np.int64)
    for row in range(len(signatures)):
        for index in range(int(offsets[row]) + 1, int(offsets[row + 1])):
            signatures[row] |= 1 << ((11 * int(data[index - 1]) + int(data[index])) & 63)
    return signatures


@jit_compile
def _find_matching_rows(
    data: Bytes, offsets: Array, signatures: Array, pattern: Bytes, pattern_signature: int
) -> Array:
    rows, row_count, length = np.empty(len(signatures), np.int64), 0, len(pattern)
    for row in range(len(signatures)):
        if signatures[row] & pattern_signature != pattern_signature:
            continue
        for start in range(np.int64(offsets[row]), np.int64(offsets[row + 1]) - length + 1):
            matched = 0
            # Unsigned indices skip Numba's check for negative ones.
            while matched < length and data[np.uint64(start + matched)] == pattern[np.uint64(matched)]:
                matched += 1
            if matched == length:
                rows[row_count] = row
                row_count += 1
                break
    return rows[:row_count]
