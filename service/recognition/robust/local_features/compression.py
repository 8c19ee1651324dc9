"""The stored record of a local feature, in 28 bytes.

A descriptor is its pair of nearest subwords, and two bits for each component of the residual from them. The
residual's signs are also its Hamming signature (Jégou, Douze and Schmid, 2008).
"""

from collections.abc import Iterable

import numpy as np

from service.numeric.jit import jit_compile
from service.numeric.types import Array, Floats
from service.recognition.robust.local_features.codebook import (
    DESCRIPTOR_DIMENSION,
    DESCRIPTOR_NORM,
    HALF_DIMENSION,
    SUBWORD_COUNT,
    WORD_COUNT,
    load_codebook,
)

# The Lloyd-Max quantiser of a unit Gaussian at two bits.
MAGNITUDE_THRESHOLD, SMALL_LEVEL, LARGE_LEVEL = 0.9816, 0.4528, 1.5104
GAINS = np.geomspace(0.4, 1.6, 16, dtype=np.float32)  # a residual's size, relative to a typical one's
# The mean cosine between a descriptor and its decoding. Dividing by it keeps similarities unbiased.
DECODED_COSINE = 0.96
MIN_AXIS_EXPONENT, MAX_AXIS_EXPONENT = -7, 8
_BITS = np.uint32(1) << np.arange(HALF_DIMENSION, dtype=np.uint32)

RECORD_DTYPE = np.dtype(
    [
        ("signs", "<u4", 2),  # of each half's residual
        ("magnitudes", "<u4", 2),
        ("centre", "<f2", 2),
        ("axes", "i1", 4),  # mantissas
        ("cell", "<u2"),  # first word × WORD_COUNT + second word
        ("subcell", "u1"),  # first subword × SUBWORD_COUNT + second subword
        ("scales", "u1"),  # the axes' exponent in the high four bits, and an index of GAINS in the low
    ]
)


def compress_features(frames: Floats, descriptors: Array) -> Array:
    """Return a RECORD_DTYPE for each of (n, 6) `frames` and (n, DESCRIPTOR_DIMENSION) `descriptors`."""
    codebook, records = load_codebook(), np.zeros(len(frames), RECORD_DTYPE)
    words = codebook.compute_distances(descriptors).argmin(axis=2)
    records["cell"] = words[0] * WORD_COUNT + words[1]
    exponents = np.frexp(np.abs(frames[:, 2:]).max(axis=1) / 127)[1].clip(
        MIN_AXIS_EXPONENT, MAX_AXIS_EXPONENT
    )
    records["centre"] = frames[:, :2]
    records["axes"] = np.rint(np.ldexp(frames[:, 2:], -exponents[:, None])).clip(-127, 127)
    subwords, residuals = _subtract_subwords(descriptors, words, codebook.subwords)
    records["subcell"] = subwords[0] * SUBWORD_COUNT + subwords[1]
    residuals /= codebook.residual_stds
    gains = np.sqrt(np.einsum("ijk,ijk->i", residuals, residuals) / DESCRIPTOR_DIMENSION)
    gain_indices = np.searchsorted(np.sqrt(GAINS[1:] * GAINS[:-1]), gains)
    records["scales"] = (exponents - MIN_AXIS_EXPONENT) << 4 | gain_indices
    is_large = np.abs(residuals) > MAGNITUDE_THRESHOLD * GAINS[gain_indices, None, None]
    for name, bits in (("signs", residuals > 0), ("magnitudes", is_large)):
        records[name] = np.packbits(bits, bitorder="little").view("<u4").reshape(-1, 2)
    return records


def concatenate_records(parts: Iterable[Array]) -> Array:
    """Several times faster than `np.concatenate`, which copies field by field."""
    return np.frombuffer(b"".join(each.view(np.uint8).data for each in parts), RECORD_DTYPE)


def decompress_frames(records: Array) -> Floats:
    frames = np.empty((len(records), 6), np.float32)
    frames[:, :2] = records["centre"]
    _decode_axes(records["axes"], records["scales"], frames)
    return frames


def decompress_descriptors(records: Array) -> Array:
    codebook = load_codebook()
    return _decode_descriptors(
        records["cell"],
        records["subcell"],
        records["scales"],
        records["signs"],
        records["magnitudes"],
        codebook.subwords,
        codebook.residual_stds,
    )


@jit_compile
def _subtract_subwords(descriptors: Array, words: Array, subwords: Floats) -> tuple[Array, Floats]:
    """Return each half's nearest subword of its word, (2, n), and the (n, 2, HALF_DIMENSION) residuals."""
    nearest = np.zeros(words.shape, np.int64)
    residuals = np.empty((len(descriptors), 2, HALF_DIMENSION), np.float32)
    for row in range(len(descriptors)):
        for half in range(2):
            word, residual, min_distance = words[half, row], residuals[row, half], np.float32(1e30)
            for index in range(HALF_DIMENSION):
                residual[index] = descriptors[row, half * HALF_DIMENSION + index]
            for subword in range(SUBWORD_COUNT):
                distance = np.float32(0)
                for index in range(HALF_DIMENSION):
                    difference = residual[index] - subwords[half, word, subword, index]
                    distance += difference * difference
                if distance < min_distance:
                    min_distance, nearest[half, row] = distance, subword
            for index in range(HALF_DIMENSION):
                residual[index] -= subwords[half, word, nearest[half, row], index]
    return nearest, residuals


@jit_compile
def _decode_axes(axes: Array, scales: Array, frames: Floats) -> None:
    for row in range(len(frames)):
        step = (1 << (scales[row] >> 4)) * 2.0**MIN_AXIS_EXPONENT
        for index in range(4):
            frames[row, 2 + index] = step * axes[row, index]


@jit_compile
def _decode_descriptors(
    cells: Array,
    subcells: Array,
    scales: Array,
    signs: Array,
    magnitudes: Array,
    subwords: Floats,
    stds: Floats,
) -> Array:
    descriptors = np.empty((len(cells), DESCRIPTOR_DIMENSION), np.int8)
    values = np.empty(DESCRIPTOR_DIMENSION, np.float32)
    for row in range(len(cells)):
        gain = GAINS[scales[row] & 15]
        small, large = gain * np.float32(SMALL_LEVEL), gain * np.float32(LARGE_LEVEL)
        for half in range(2):
            word = cells[row] % WORD_COUNT if half else cells[row] // WORD_COUNT
            subword = subcells[row] % SUBWORD_COUNT if half else subcells[row] // SUBWORD_COUNT
            sign_bits, magnitude_bits = signs[row, half], magnitudes[row, half]
            for index in range(HALF_DIMENSION):
                level = stds[half, index] * (large if np.uint32(magnitude_bits & _BITS[index]) else small)
                level = level if np.uint32(sign_bits & _BITS[index]) else -level
                values[half * HALF_DIMENSION + index] = subwords[half, word, subword, index] + level
        squared_norm = np.float32(0)
        for index in range(DESCRIPTOR_DIMENSION):
            squared_norm += values[index] * values[index]
        factor = np.float32(DESCRIPTOR_NORM / DECODED_COSINE) / np.sqrt(squared_norm)
        for index in range(DESCRIPTOR_DIMENSION):
            value = min(max(values[index] * factor, np.float32(-127)), np.float32(127))
            descriptors[row, index] = np.int32(np.rint(value))
    return descriptors
