"""Stratified training, validation and test splits."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from service.errors import InvalidInputError
from service.numeric.arrays import sample_evenly
from service.numeric.types import Array
from ume_client.schemas.jobs import Split

DEFAULT_VIEWS = 8
TEST_DIVISOR = 5  # one view in five
MIN_SPLIT_SIZE = 3  # the examples, or groups, that give a class one in each set


class Splits(NamedTuple):
    """Example indices. The test set is disjoint from the training and validation sets of every split."""

    test: Array
    training: list[Array]
    validation: list[Array]
    unknown: Sequence[int] = ()  # queries of unenrolled objects


def split_examples(labels: Sequence[str], filenames: Sequence[str], split: Split, seed: int) -> Splits:
    """A class too small to split is only trained on. Raises `InvalidInputError` if every class is."""
    members: dict[str, list[int]] = {}
    for index in sorted(range(len(labels)), key=lambda index: get_natural_sort_key(filenames[index])):
        members.setdefault(labels[index], []).append(index)
    rng = np.random.default_rng(seed)
    test, training = [], []
    for _, indices in sorted(members.items()):
        class_test, class_training = _split_class([filenames[index] for index in indices], split, rng)
        test.append(np.take(indices, class_test))
        training.append([np.take(indices, views) for views in class_training])
    all_test = np.concatenate(test)
    if not len(all_test):
        unit = "examples"
        if split.kind == "grouped":
            unit = f"groups (files whose names agree up to the last {split.group_separator!r})"
        raise InvalidInputError(
            f"No class has the {MIN_SPLIT_SIZE} {unit} that training, validation and testing need. "
            "Enrol more, or set `evaluation` to an evaluation job's id, to compare on its queries."
        )
    all_training = [np.concatenate(views) for views in zip(*training, strict=True)]
    non_test = np.setdiff1d(np.arange(len(labels)), all_test)
    return Splits(all_test, all_training, [np.setdiff1d(non_test, views) for views in all_training])


def split_queries(example_count: int, is_enrolled: Sequence[bool], seed: int) -> Splits:
    """Train on every example, and halve the queries of enrolled objects. Their indices come last."""
    indices, mask = example_count + np.arange(len(is_enrolled)), np.array(is_enrolled, bool)
    if mask.sum() < 2:
        raise InvalidInputError(
            "A comparison needs at least 2 queries of enrolled objects that are not examples themselves, and "
            f"the evaluation has {mask.sum()}."
        )
    validation, test = np.array_split(np.random.default_rng(seed).permutation(indices[mask]), 2)
    return Splits(test, [np.arange(example_count)], [validation], indices[~mask].tolist())


def get_natural_sort_key(name: str) -> str:
    """A sort key that puts `view2` before `view10`."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name)


def _split_class(filenames: list[str], split: Split, rng: np.random.Generator) -> tuple[Array, list[Array]]:
    count = len(filenames)
    if count < MIN_SPLIT_SIZE:
        return _keep_for_training(count, split.repeats)
    views = min(split.views or min(DEFAULT_VIEWS, count // 2), count - 2)
    if split.kind == "grouped":
        return _split_by_group(filenames, views, split, rng)
    test_count = min(max(count // TEST_DIVISOR, 1), count - views - 1)
    if split.kind == "even":
        return _split_evenly(count, views, test_count, split.repeats)
    test, rest = np.split(rng.permutation(count), [test_count])
    return test, [rng.permutation(rest)[:views] for _ in range(split.repeats)]


def _keep_for_training(count: int, repeats: int) -> tuple[Array, list[Array]]:
    return np.arange(0), [np.arange(count)] * repeats


def _split_evenly(count: int, views: int, test_count: int, repeats: int) -> tuple[Array, list[Array]]:
    ordinals = np.arange(views)
    ideal = [(ordinals * repeats + repeat) * count // (views * repeats) for repeat in range(repeats)]
    unused = np.setdiff1d(np.arange(count), ideal)
    test = sample_evenly(unused if len(unused) >= test_count else np.arange(count), test_count)
    rest = np.setdiff1d(np.arange(count), test)
    # A training index that falls in the test set moves to the next free index.
    offsets = (np.maximum.accumulate(np.searchsorted(rest, targets) - ordinals) for targets in ideal)
    return test, [rest[ordinals + np.minimum(offset, len(rest) - views)] for offset in offsets]


def _split_by_group(
    filenames: list[str], views: int, split: Split, rng: np.random.Generator
) -> tuple[Array, list[Array]]:
    stems = [name.rpartition(split.group_separator)[0] or name for name in filenames]
    _, groups, sizes = np.unique(stems, return_inverse=True, return_counts=True)
    if len(sizes) < MIN_SPLIT_SIZE:
        return _keep_for_training(len(filenames), split.repeats)
    test, rest = np.split(rng.permutation(len(sizes)), [max(len(sizes) // TEST_DIVISOR, 1)])
    training = []
    for _ in range(split.repeats):
        order = rng.permutation(rest)[:-1]
        group_count = np.searchsorted(np.cumsum(sizes[order]), views) + 1
        training.append(np.flatnonzero(np.isin(groups, order[:group_count])))
    return np.flatnonzero(np.isin(groups, test)), training
