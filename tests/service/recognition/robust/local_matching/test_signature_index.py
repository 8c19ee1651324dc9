import numpy as np
import pytest

from service.numeric.array_file import ArrayReader, ArrayWriter
from service.recognition.robust.local_features.extractor import (
    extract_example_features,
    get_stored_records,
    unpack_local_features,
)
from service.recognition.robust.local_matching import signature_segment
from service.recognition.robust.local_matching.signature_index import SignatureIndex
from service.samples.objects import generate_tile

COUNT = 8
ALL_ALLOWED = np.ones(COUNT, bool)


@pytest.fixture(scope="module")
def features():
    return [extract_example_features(generate_tile(seed)[..., 1].copy(), None) for seed in range(COUNT)]


def compute_score_matrix(index, features, is_allowed=ALL_ALLOWED):
    return np.array(
        [index.compute_scores(unpack_local_features(each).descriptors, is_allowed) for each in features]
    )


@pytest.mark.parametrize("min_subcell_list_rows", [1000, 10**9])
def test_scores_do_not_depend_on_the_history_of_changes(
    features, tmp_path, monkeypatch, min_subcell_list_rows
):
    records, fresh, changed = list(map(get_stored_records, features)), SignatureIndex(), SignatureIndex()
    fresh.add(dict(enumerate(records)))
    expected = compute_score_matrix(fresh, features)
    assert expected.argmax(axis=1).tolist() == list(range(COUNT))
    monkeypatch.setattr(signature_segment, "MIN_SUBCELL_LIST_ROWS", min_subcell_list_rows)
    changed.add(dict(enumerate(reversed(records))))
    for example in range(COUNT):
        changed.remove([example])
        changed.add({example: records[example]})
    np.testing.assert_allclose(compute_score_matrix(changed, features), expected, rtol=1e-4)
    with (tmp_path / "index").open("w+b") as file:
        changed.save(writer := ArrayWriter(file))
        writer.finish()
        restored = SignatureIndex(ArrayReader(file))
    np.testing.assert_allclose(compute_score_matrix(restored, features), expected, rtol=1e-4)


def test_excluded_examples_get_no_votes(features):
    index, is_allowed = SignatureIndex(), np.arange(COUNT) % 2 == 0
    index.add(dict(enumerate(map(get_stored_records, features))))
    assert (compute_score_matrix(index, features, is_allowed).any(axis=0) == is_allowed).all()
