import pytest

from benchmarks.accuracy.families import DESIGNS, draw_code
from service.samples.augmentation import render_view
from service.samples.objects import generate_artwork, generate_background

GENERATE_DESIGN, BOX = DESIGNS["cards"]
DESIGN = GENERATE_DESIGN(0)
CODES = list(range(10_000, 11_050, 7))


def render_code(code, rng, background=90):
    return render_view(
        draw_code(DESIGN, BOX, code), rng, frame=(600, 600), background=background, stretch=1.2, sigma=0.01
    ).pixels


@pytest.fixture(scope="module")
def family(build_collection):
    return build_collection({str(code): draw_code(DESIGN, BOX, code) for code in CODES})


def test_members_of_a_large_family_are_distinguished(family, rng):
    assert [family.predict(render_code(code, rng)) for code in CODES[::15]] == list(map(str, CODES[::15]))
    assert family.predict(render_code(CODES[77], rng, generate_background(1))) == str(CODES[77])


def test_a_code_that_is_not_enrolled_gets_no_label(family, rng):
    assert {family.predict(render_code(code + 1, rng)) for code in CODES[::25]} == {"unknown"}


def test_a_family_follows_enrolment_and_deletion(family, rng):
    query = render_code(74_321, rng)  # its first digit is one in which no member has differed yet
    assert family.predict(query) == "unknown"
    entry = family.add("new", draw_code(DESIGN, BOX, 74_321))
    assert family.predict(query) == "new"
    family.gallery.remove([entry.example_id])
    assert family.predict(query) == "unknown"


def test_a_filter_finds_its_class_but_not_an_excluded_near_duplicate(family, rng):
    class_ids = frozenset([str(CODES[3])])
    assert family.predict(render_code(CODES[3], rng), class_ids=class_ids) == str(CODES[3])
    result = family.classify(render_code(CODES[4], rng), class_ids=class_ids)
    assert (result.reason, {match.class_id for match in result.matches}) == ("unknown", class_ids)


def test_unrelated_classes_form_no_family(build_collection, rng):
    collection = build_collection(
        {str(seed): generate_artwork(seed) for seed in range(10)}, scene_search=False
    )
    assert collection.predict(render_view(generate_artwork(3), rng).pixels) == "3"
    catalogue = collection.gallery.catalogue
    assert not any(map(catalogue.families.count_members, catalogue.index.example_by_row))
