import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.errors import InvalidInputError
from service.studies.splits import split_examples
from ume_client.schemas.jobs import Split


def test_even_splits_follow_the_numbers_in_file_names_and_move_their_start(rng):
    views = rng.permutation(72)
    splits = split_examples(["cup"] * 72, [f"cup__{view}.png" for view in views], Split(), 0)
    assert [views[part].tolist() for part in splits.training] == [list(range(n, 72, 9)) for n in (0, 3, 6)]


@given(
    kind=st.sampled_from(["even", "random", "grouped"]),
    sizes=st.lists(st.integers(3, 40), min_size=2, max_size=4),
    repeats=st.integers(1, 12),
)
def test_every_class_gives_separate_views_to_each_part(kind, sizes, repeats):
    labels = np.repeat([f"class {number}" for number in range(len(sizes))], sizes)
    splits = split_examples(
        labels, [f"{index}.png" for index in range(len(labels))], Split(kind=kind, repeats=repeats), 1
    )
    assert len(splits.training) == repeats
    for training, validation in zip(splits.training, splits.validation, strict=True):
        assert sorted([*training, *validation, *splits.test]) == list(range(len(labels)))
        assert set(labels[training]) == set(labels[validation]) == set(labels[splits.test]) == set(labels)
        assert len(training) == sum(min(8, size // 2) for size in sizes)


def test_a_group_stays_on_one_side():
    groups = np.repeat(np.arange(6), 4)
    names = [f"session_{group}_{index}.jpg" for index, group in enumerate(groups)]
    splits = split_examples(["cup"] * 24, names, Split(kind="grouped"), 0)
    for training, validation in zip(splits.training, splits.validation, strict=True):
        assert sum(len(set(groups[part])) for part in (training, validation, splits.test)) == 6


@pytest.mark.parametrize("kind", ["even", "random", "grouped"])
def test_a_small_class_is_only_trained_on(kind):
    labels = ["cup"] * 2 + ["mug"] * 4
    splits = split_examples(labels, list("abcdef"), Split(kind=kind, views=8), 0)
    assert [training[:2].tolist() for training in splits.training] == [[0, 1]] * 3
    assert (len(splits.test), *map(len, splits.validation)) == (1, 1, 1, 1)


@pytest.mark.parametrize(
    ("count", "split", "expected_message"),
    [(2, Split(), "3 examples"), (9, Split(kind="grouped"), "3 groups")],
)
def test_one_class_must_be_large_enough_to_split(count, split, expected_message):
    with pytest.raises(InvalidInputError, match=expected_message):
        split_examples(["cup"] * count, [f"cup_{view}.png" for view in range(count)], split, 0)
