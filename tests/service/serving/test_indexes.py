from service.serving import label_index
from service.serving.label_index import LabelIndex, fold_text
from service.serving.metadata_index import MetadataIndex, parse_filter


def test_label_search_equals_a_scan_while_blocks_split_and_empty(monkeypatch, rng):
    monkeypatch.setattr(label_index, "_BLOCK_SIZE", 3)
    index, classes = LabelIndex([]), set()
    for _ in range(300):
        label, text, after = ("".join(rng.choice(list("aÁß猫"), rng.integers(1, 4))) for _ in range(3))
        item = (label, "id")
        (index.remove if item in classes else index.add)(item)
        classes ^= {item}
        matching = sorted(each for each in classes if fold_text(text) in fold_text(each[0]))
        assert index.search(text, after, 4) == (
            [each for each in matching if each[0] > after][:4],
            len(matching),
        )


def test_a_repeated_filter_is_the_same_object_until_metadata_changes():
    index = MetadataIndex()
    index.put("1", {"set": "a"})
    first = index.resolve_filter(parse_filter(["set:a", "set:b"]))
    index.put("1", {"set": "a"})
    assert index.resolve_filter(parse_filter(["set:b", "set:a"])) is first
    index.put("2", {"set": ["a", "b"]})
    index.put("1", None)
    assert index.resolve_filter(parse_filter(["set:a", "set:b"])) == {"2"}
