import pytest

from ume_client import UnusableInput
from ume_client.options import build_filter_terms, encode_metadata


def test_a_filter_mapping_becomes_terms():
    terms = build_filter_terms({"set": ("alpha", "a:b"), "foil": True, "year": 1993, "note": None})
    assert terms == ["set:alpha", "set:a:b", "foil:true", "year:1993", "note:null"]
    assert build_filter_terms("set:alpha") == ["set:alpha"]


@pytest.mark.parametrize("filter", [{"set": []}, {"a:b": "c"}])
def test_a_filter_that_would_select_other_classes_is_rejected(filter):
    with pytest.raises(UnusableInput, match="`filter`"):
        build_filter_terms(filter)


@pytest.mark.parametrize("metadata", [{"price": float("nan")}, {"tags": {1}}, "text"])
def test_metadata_must_be_a_json_object(metadata):
    with pytest.raises(UnusableInput, match="`metadata`"):
        encode_metadata(metadata)
