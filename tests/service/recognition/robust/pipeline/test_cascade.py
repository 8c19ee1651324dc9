import pytest

from service.recognition.robust.local_matching.matcher import COARSE_SCALE, FINE_SCALE, generate_proposals
from service.samples.augmentation import render_view
from service.samples.objects import generate_artwork, generate_background, generate_card


@pytest.fixture(scope="module")
def covers(build_collection):
    return build_collection({"cover": generate_artwork(0), "card": generate_card(0, "2")})


@pytest.fixture
def searches(monkeypatch):
    """The scale and the mask of each local search."""
    calls = []

    def record_search(index, pyramid, scale, **options):
        calls.append((scale, options["mask"]))
        return generate_proposals(index, pyramid, scale, **options)

    monkeypatch.setattr("service.recognition.robust.pipeline.cascade.generate_proposals", record_search)
    return calls


def test_an_unrelated_scene_is_searched_whole_at_both_scales(covers, searches):
    assert covers.predict(generate_background(2)) == "unknown"
    assert searches == [(COARSE_SCALE, None), (FINE_SCALE, None)]


def test_a_located_object_alone_is_searched_at_the_fine_scale(covers, searches, rng):
    view = render_view(generate_card(0, "8"), rng, background=generate_background(2), fill=(0.5, 0.6))
    assert covers.predict(view.pixels) == "unknown"
    scale, mask = searches[-1]
    assert scale.feature_count < 0.7 * FINE_SCALE.feature_count
    assert mask[tuple(side // 2 for side in mask.shape)]
