"""Baseline recognisers, behind the interface that the benchmarks score."""

import importlib
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from service.numeric.geometry import transform_points
from service.numeric.types import Array, Floats
from service.samples.augmentation import get_corners

Examples = Sequence[tuple[str, bytes]]


class Prediction(NamedTuple):
    nearest: str | None  # the best class, however poor
    label: str | None  # None for unknown
    outline: Floats | None = None


class Recogniser(Protocol):
    def enrol(self, examples: Examples) -> None:
        """Forget everything, and learn these labelled files."""

    def classify(self, file: bytes) -> Prediction: ...


def decode_file(file: bytes, flags: int = cv2.IMREAD_GRAYSCALE) -> Array:
    return np.asarray(cv2.imdecode(np.frombuffer(file, np.uint8), flags))


def compute_moments_by_bincount(grey: Array, levels: int) -> Callable[[], Array]:
    """The reference T(f): three weighted counts. Levels and coordinates are worked out beforehand."""
    level = np.ceil(grey.ravel() * float(levels) / 255).astype(np.intp)
    rows, columns = np.indices(grey.shape, np.float64).reshape(2, -1)
    return lambda: np.column_stack([np.bincount(level, item, levels + 1) for item in (None, columns, rows)])[
        1:
    ]


class PaperBaseline:
    """The mean UME with 50 levels, as a naive reference implementation. It always names a class."""

    def enrol(self, examples: Examples) -> None:
        self._labels = sorted({label for label, _ in examples})
        totals = np.zeros((len(self._labels), 50, 50))
        for label, file in examples:
            totals[self._labels.index(label)] += self._compute_projection(file)
        leading = np.linalg.eigh(totals).eigenvectors[..., -3:]
        self._means = leading @ leading.transpose(0, 2, 1)

    def classify(self, file: bytes) -> Prediction:
        label = self._labels[
            np.linalg.norm(self._means - self._compute_projection(file), axis=(1, 2)).argmin()
        ]
        return Prediction(label, label)

    def _compute_projection(self, file: bytes) -> Floats:
        moments = compute_moments_by_bincount(decode_file(file), 50)()
        return np.asarray(moments @ np.linalg.pinv(moments))


class _Keypoints(NamedTuple):
    positions: Array
    vectors: Array
    corners: Floats


class SiftBaseline:
    """RootSIFT on an image smoothed to suit its noise, votes from a FLANN forest, then RANSAC."""

    KEYPOINTS, NEIGHBOURS, CANDIDATES, MIN_INLIERS = 1000, 3, 15, 10

    def __init__(self, *, perspective: bool = False) -> None:
        self._sift = cv2.SIFT.create(self.KEYPOINTS, contrastThreshold=0.02)
        self._perspective = perspective

    def enrol(self, examples: Examples) -> None:
        found = [self._detect_keypoints(file) for _, file in examples]
        self._known = [(label, item.corners) for (label, _), item in zip(examples, found, strict=True)]
        self._sources = np.concatenate([np.full(len(item.positions), n) for n, item in enumerate(found)])
        self._positions = np.concatenate([item.positions for item in found])
        self._vectors = np.concatenate(
            [item.vectors for item in found]
        )  # the forest does not keep them alive
        self._forest = cv2.flann.Index(self._vectors, {"algorithm": 1, "trees": 4})

    def classify(self, file: bytes) -> Prediction:
        query = self._detect_keypoints(file)
        if len(query.positions) == 0:
            return Prediction(None, None)
        neighbours: Array = self._forest.knnSearch(query.vectors, self.NEIGHBOURS, params={"checks": 64})[0]
        voted = self._sources[neighbours]
        fits = []
        for example in np.bincount(voted.ravel()).argsort()[::-1][: self.CANDIDATES]:
            query_indices, neighbour_ranks = np.nonzero(voted == example)
            transform, inlier_mask = self._fit_transform(
                self._positions[neighbours[query_indices, neighbour_ranks]], query.positions[query_indices]
            )
            if transform is not None:
                fits.append((len(np.unique(query_indices[inlier_mask])), example, transform))
        if not fits:
            return Prediction(None, None)
        inliers, example, transform = max(fits, key=lambda fit: fit[0])
        label, corners = self._known[example]
        return Prediction(
            label, label if inliers >= self.MIN_INLIERS else None, transform_points(transform, corners)
        )

    def _fit_transform(self, source: Array, target: Array) -> tuple[Floats | None, Array]:
        """A transform that neither mirrors nor collapses the example, and the pairs that agree with it."""
        if len(source) < 4:
            return None, source[:0]
        if self._perspective:
            fitted, inlier_mask = cv2.findHomography(source, target, cv2.USAC_MAGSAC, 4)
        else:
            fitted, inlier_mask = cv2.estimateAffine2D(source, target, None, cv2.RANSAC, 4, 500)
        if fitted is None or not 1 / 30 < np.linalg.det(fitted[:2, :2]) < 30:
            return None, source[:0]
        return np.vstack([fitted, np.eye(3)[len(fitted) :]]), inlier_mask[:, 0].astype(bool)

    def _detect_keypoints(self, file: bytes) -> _Keypoints:
        grey = decode_file(file)
        # Neighbours differ mostly by noise, and the upper quartile shows it even where half is clipped.
        noise = np.percentile(cv2.absdiff(grey[::8, 1:], grey[::8, :-1]), 75) / 255
        smooth = cv2.GaussianBlur(grey, (0, 0), min(0.7 + 4 * noise, 2.5)) if noise > 0.09 else grey
        keypoints, vectors = self._sift.detectAndCompute(smooth, None)
        positions = np.array([keypoint.pt for keypoint in keypoints], np.float32).reshape(-1, 2)
        vectors = vectors if keypoints else np.empty((0, 128), np.float32)
        root_sift = np.sqrt(vectors / np.maximum(vectors.sum(axis=1, keepdims=True), 1))
        return _Keypoints(positions, root_sift, get_corners(grey))


class DinoBaseline:
    """The nearest example by DINOv2-small. It always names a class. Needs torch and transformers."""

    MEAN, SPREAD = np.array([123.7, 116.3, 103.5]), np.array([58.4, 57.1, 57.4])  # ImageNet's

    def __init__(self) -> None:
        self._torch = importlib.import_module("torch")
        self._torch.set_num_threads(1)
        self._network = importlib.import_module("transformers").AutoModel.from_pretrained(
            "facebook/dinov2-small"
        )

    def enrol(self, examples: Examples) -> None:
        self._labels = [label for label, _ in examples]
        self._embeddings = np.stack([self._compute_embedding(file) for _, file in examples])

    def classify(self, file: bytes) -> Prediction:
        label = self._labels[np.argmax(self._embeddings @ self._compute_embedding(file))]
        return Prediction(label, label)

    def _compute_embedding(self, file: bytes) -> Array:
        square = cv2.resize(decode_file(file, cv2.IMREAD_COLOR_RGB), (224, 224), interpolation=cv2.INTER_AREA)
        planes = self._torch.tensor((square - self.MEAN) / self.SPREAD).float().permute(2, 0, 1)
        with self._torch.inference_mode():
            token = self._network(planes[None]).pooler_output[0]
        return np.asarray(token / token.norm())
