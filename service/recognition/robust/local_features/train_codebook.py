"""Writes codebook.npz from seeded synthetic images.

    python -m service.recognition.robust.local_features.train_codebook

Stored features are comparable only under one codebook, so change `stored_features.SIGNATURE` with it.
"""

import cv2
import numpy as np
from scipy.cluster.vq import kmeans2, vq
from scipy.linalg import eigh
from scipy.spatial import KDTree

from service.numeric.types import Floats
from service.recognition.robust.local_features.codebook import (
    CODEBOOK_PATH,
    DESCRIPTOR_DIMENSION,
    SUBWORD_COUNT,
    WORD_COUNT,
    Codebook,
)
from service.recognition.robust.local_features.descriptor import describe_keypoints
from service.recognition.robust.local_features.detector import detect_keypoints
from service.recognition.robust.local_features.scale_space import build_scale_space

SIDE = 400
IMAGE_COUNT = 120
QUANTISER_IMAGE_COUNT = 120  # more, since the matched features are too few for the subwords


def generate_dead_leaves_image(rng: np.random.Generator) -> Floats:
    """The dead-leaves model under smooth shading, which has the statistics of natural images."""
    canvas = np.full((2 * SIDE, 2 * SIDE), 128, np.uint8)
    for radius in np.sort(6 / rng.uniform(0.0005, 1, rng.integers(200, 4000)) ** 0.55)[::-1]:
        corners = rng.normal(0, radius, (rng.integers(3, 12), 2)) @ rng.normal(0, 0.5, (2, 2))
        outline = cv2.convexHull((corners + rng.uniform(0, 2 * SIDE, 2)).astype(np.int32))
        cv2.fillConvexPoly(canvas, outline, float(rng.normal(128, 45)))
    image = cv2.resize(canvas, (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    for side in (6, 12, 25, 50, 100, 200):
        cloud = rng.normal(0, rng.uniform(0, 8), (side, side))
        image += cv2.resize(cloud, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    return image


def extract_features(image: Floats) -> tuple[Floats, Floats]:
    scale_space = build_scale_space(image)
    return describe_keypoints(
        scale_space.values, scale_space.layout, detect_keypoints(scale_space, None, 1000)
    )


def generate_matched_histograms(rng: np.random.Generator) -> Floats:
    """Return (2, n, HISTOGRAM_LENGTH): the same features in a new image and in a tilted, noisy view of it."""
    image = generate_dead_leaves_image(rng)
    warp = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), rng.uniform(0, 360), rng.uniform(0.6, 1))
    warp[0] *= rng.uniform(0.45, 1)
    view = cv2.warpAffine(image, warp, (SIDE, SIDE), borderValue=128) + rng.normal(0, 4, image.shape)
    (frames, histograms), (view_frames, view_histograms) = extract_features(image), extract_features(view)
    centres = frames[:, :2] @ warp[:, :2].T + warp[:, 2]
    axes = (warp[:, :2] @ frames[:, 2:].reshape(-1, 2, 2)).reshape(-1, 4)
    distances, nearest = KDTree(view_frames[:, :6] * [2, 2, 1, 1, 1, 1]).query(np.c_[2 * centres, axes])
    is_match = distances < 0.9 * np.linalg.norm(axes, axis=1)
    return np.stack([histograms[is_match], view_histograms[nearest[is_match]]])


def fit_discriminant_projection(pairs: Floats) -> Floats:
    """Linear discriminant projection: features' variance over that between two views of one feature."""
    within = np.cov((pairs[0] - pairs[1]).T)
    within += 0.3 * np.trace(within) / len(within) * np.eye(len(within))
    directions = eigh(np.cov(pairs[0].T), within)[1][:, ::-1][:, :DESCRIPTOR_DIMENSION]
    return np.hstack([directions[:, 0::2], directions[:, 1::2]])  # each half gets a similar variance


def fit_words(halves: Floats, count: int, rng: np.random.Generator) -> Floats:
    words: Floats = kmeans2(halves, count, iter=25, minit="points", rng=rng)[0]
    return words


def fit_quantiser(halves: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Return the words, subwords and residual deviations for one half of the descriptors."""
    words = fit_words(halves, WORD_COUNT, rng)
    nearest = vq(halves, words)[0]
    groups = [halves[nearest == word] for word in range(WORD_COUNT)]
    subwords = np.stack([fit_words(group, SUBWORD_COUNT, rng) for group in groups])
    residuals = [group - each[vq(group, each)[0]] for group, each in zip(groups, subwords, strict=True)]
    return words, subwords, np.concatenate(residuals).std(axis=0)


def main() -> None:
    rng = np.random.default_rng(0)
    pairs = np.concatenate([generate_matched_histograms(rng) for _ in range(IMAGE_COUNT)], axis=1)
    partial = Codebook(pairs.mean(axis=(0, 1)), fit_discriminant_projection(pairs), *np.empty((3, 0)))
    histograms = [extract_features(generate_dead_leaves_image(rng))[1] for _ in range(QUANTISER_IMAGE_COUNT)]
    descriptors = partial.encode(np.concatenate([*pairs, *histograms])).astype(np.float32)
    quantisers = [fit_quantiser(halves, rng) for halves in np.hsplit(descriptors, 2)]
    fitted = (partial.mean, partial.projection, *map(np.stack, zip(*quantisers, strict=True)))
    arrays = (array.astype(np.float16) for array in fitted)
    np.savez(CODEBOOK_PATH, **dict(zip(Codebook._fields, arrays, strict=True)), allow_pickle=False)


if __name__ == "__main__":
    main()
