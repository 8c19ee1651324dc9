import gc
import weakref

import numpy as np
import pytest

from service.numeric.array_file import ArrayReader, ArrayWriter
from service.recognition.robust.retrieval import entries
from service.recognition.robust.retrieval.entries import (
    ClassEntry,
    ExampleEntry,
    SnapshotEntries,
    save_entries,
)

MEAN = np.arange(6.0).reshape(3, 2)


@pytest.fixture
def snapshot_entries(tmp_path, monkeypatch):
    """Class number 1 and row 1 are free."""
    monkeypatch.setattr(entries, "RETAINED_CLASS_COUNT", 1)
    pair, single = ClassEntry("pair", 0, [], MEAN), ClassEntry("a-single", 2, [])
    pair.examples += ExampleEntry("y", pair, (3, 0), b"first"), ExampleEntry("x", pair, (4,), b"second")
    single.examples.append(ExampleEntry("z", single, (2,), b"third"))
    with (tmp_path / "snapshot").open("w+b") as file:
        save_entries(writer := ArrayWriter(file), [pair, single], class_count=3, row_count=5)
        writer.finish()
        return SnapshotEntries(ArrayReader(file))


def test_every_lookup_returns_the_same_entries(snapshot_entries):
    pair = snapshot_entries.find_class(0)
    assert [(each.id, each.rows, bytes(each.thumbnail)) for each in pair.examples] == [
        ("y", (3, 0), b"first"),
        ("x", (4,), b"second"),
    ]
    np.testing.assert_array_equal(pair.mean, MEAN)
    assert snapshot_entries.find_example("z").class_entry.mean is None
    assert snapshot_entries.find_example_by_row(0) is snapshot_entries.find_example("y") is pair.examples[0]
    assert [snapshot_entries.find_example_by_row(row) for row in (1, 5)] == [None, None]
    assert snapshot_entries.find_class(1) is None


def test_a_class_stays_loaded_only_while_it_is_recent_or_referenced(snapshot_entries):
    example = snapshot_entries.find_example("x")
    single = weakref.ref(snapshot_entries.find_class(2))
    gc.collect()
    assert snapshot_entries.find_class(0) is example.class_entry
    assert single() is not None
    pair = weakref.ref(example.class_entry)
    del example
    gc.collect()
    assert pair() is None
    assert snapshot_entries.find_example("x").rows == (4,)


def test_a_detached_class_is_no_longer_found(snapshot_entries):
    example = snapshot_entries.find_example("x")
    assert snapshot_entries.detach_class("pair") is example.class_entry
    assert snapshot_entries.find_example("x") is snapshot_entries.detach_class("pair") is None
    assert snapshot_entries.find_class_numbers({"pair", "a-single", "unknown"}).tolist() == [2]
    assert (snapshot_entries.list_example_ids(), snapshot_entries.list_rows()) == (["z"], [2])
