"""The fixed projection from a histogram to an int8 descriptor, and the fixed product quantiser."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from service.numeric.types import Array, Floats

DESCRIPTOR_DIMENSION = 64  # signed bytes
HALF_DIMENSION = DESCRIPTOR_DIMENSION // 2
DESCRIPTOR_NORM = 250  # Euclidean, so that a dot product over its square is a cosine
WORD_COUNT = 128  # for each half of a descriptor; a pair of words names a cell
CELL_COUNT = WORD_COUNT**2
SUBWORD_COUNT = 8  # for each word; a pair of subwords names a subcell
CODEBOOK_PATH = Path(__file__).with_name("codebook.npz")


class Codebook(NamedTuple):
    mean: Floats  # (HISTOGRAM_LENGTH,)
    projection: Floats  # (HISTOGRAM_LENGTH, DESCRIPTOR_DIMENSION)
    words: Floats  # (2, WORD_COUNT, HALF_DIMENSION)
    subwords: Floats  # (2, WORD_COUNT, SUBWORD_COUNT, HALF_DIMENSION)
    residual_stds: Floats  # (2, HALF_DIMENSION), about the nearest subword

    def encode(self, histograms: Floats) -> Array:
        vectors = (histograms - self.mean) @ self.projection
        vectors *= DESCRIPTOR_NORM / np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
        descriptors: Array = np.rint(vectors).clip(-127, 127).astype(np.int8)
        return descriptors

    def compute_distances(self, descriptors: Array) -> Floats:
        """Return the (2, n, WORD_COUNT) squared distances of halves from words, halved, less a constant."""
        halves = descriptors.astype(np.float32).reshape(-1, 2, HALF_DIMENSION).transpose(1, 0, 2)
        distances: Floats = halves @ -self.words.transpose(0, 2, 1)
        distances += 0.5 * (self.words**2).sum(axis=2)[:, None]
        return distances


@cache
def load_codebook() -> Codebook:
    with np.load(CODEBOOK_PATH) as arrays:
        return Codebook(*(arrays[name].astype(np.float32) for name in Codebook._fields))
