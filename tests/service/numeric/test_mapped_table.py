import pytest

from service.numeric import mapped_table
from service.numeric.array_file import ArrayReader, ArrayWriter
from service.numeric.mapped_table import MappedTable, OverlayDict, write_table


def build_table(path, items):
    with path.open("w+b") as file:
        write_table(writer := ArrayWriter(file), "table", items.items())
        writer.finish()
        return MappedTable(ArrayReader(file), "table")


@pytest.mark.parametrize("initial", [{}, {"a": 1, "ab": {"set": ["é", None]}, "b": "", "é": 2**70}])
def test_an_overlay_behaves_as_a_dictionary(tmp_path, rng, monkeypatch, initial):
    monkeypatch.setattr(mapped_table, "_VALUES_PER_PARSE", 3)
    overlay, expected = OverlayDict(build_table(tmp_path / "table", initial)), dict(initial)
    keys = ["a", "ab", "abc", "b", "c", "é", "éé"]  # some are longer than any of the table's
    for step in range(60):
        subset = rng.choice(keys, 4, replace=False).tolist()
        assert len(overlay) == len(expected)
        assert dict(overlay) == dict(overlay.read_items()) == expected
        assert dict(overlay.read_items(subset)) == {key: expected[key] for key in subset if key in expected}
        assert [key in overlay for key in keys] == [key in expected for key in keys]
        if rng.random() < 0.5:
            overlay[subset[0]] = expected[subset[0]] = step
        else:
            assert overlay.pop(subset[0], None) == expected.pop(subset[0], None)
