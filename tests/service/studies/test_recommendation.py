import pytest

from service.studies import recommendation, robustness_selection
from service.studies.trials import QueryOutcome, Trial
from ume_client.schemas.jobs import NoisePoint, Recommendation, RefitRequest
from ume_client.schemas.settings import CollectionSettings

CORRECT, REJECTED, WRONG = QueryOutcome(True, True), QueryOutcome(True, False), QueryOutcome(False, True)


def build_candidate(correct, wrong=0, false_accepts=0, total=100, test=CORRECT, deformed=CORRECT):
    trial = Trial(
        validation=[CORRECT] * correct + [REJECTED] * (total - correct - wrong) + [WRONG] * wrong,
        test=[test],
        deformed=[deformed],
        unknown=[QueryOutcome(False, index < false_accepts) for index in range(25)],
    )
    return recommendation.Candidate(f"method {correct}", RefitRequest(collection="parts", settings={}), trial)


@pytest.mark.parametrize(
    ("current", "challenger", "wins"),
    [
        pytest.param(build_candidate(80), build_candidate(80), False, id="tie"),
        pytest.param(build_candidate(80), build_candidate(90), True, id="significant"),
        pytest.param(build_candidate(80), build_candidate(86), False, id="not significant"),
        pytest.param(build_candidate(80, wrong=20), build_candidate(0), False, id="top-1 but rejected"),
        pytest.param(build_candidate(80), build_candidate(90, wrong=10), False, id="wrong labels"),
        pytest.param(build_candidate(80), build_candidate(90, false_accepts=10), False, id="false accepts"),
        pytest.param(build_candidate(0, total=6), build_candidate(6, total=6), False, id="few images"),
        pytest.param(build_candidate(80, total=999), build_candidate(90, total=999), False, id="small gain"),
        pytest.param(build_candidate(80, test=WRONG), build_candidate(80), False, id="test set is ignored"),
    ],
)
def test_only_a_significant_gain_in_accepted_labels_replaces_the_method(current, challenger, wins):
    assert (recommendation.select_winner(current, current, [challenger]) is challenger) == wins


def test_ties_go_to_the_current_method_and_then_to_the_default():
    current, default, cell = build_candidate(50), build_candidate(80), build_candidate(83)
    assert recommendation.select_winner(current, default, [cell]) is default
    assert recommendation.select_winner(cell, default, [current]) is cell


def test_the_summary_warns_of_a_winner_that_loses_invariance():
    current, winner = build_candidate(50), build_candidate(90, deformed=WRONG)
    sentences = recommendation.format_summary(winner, current, [current, winner])
    assert sentences[0].startswith("Use method 90")
    assert sentences[-1].startswith("It is less invariant")


def test_a_stored_recommendation_with_every_setting_changes_only_the_method():
    refit = {"collection": "parts", "settings": CollectionSettings(method="plain").model_dump()}
    settings = Recommendation(name="plain", accuracy=1, refit=refit).model_dump()["refit"]["settings"]
    assert settings == {"method": "plain", "levels": 50, "classifier": "mean"}


@pytest.mark.parametrize(
    ("current", "plain_accuracy", "expected"),
    [
        ("robust", 1, "robust"),
        ("embedded", 0, "embedded"),
        ("plain", 0.78, "plain"),
        ("plain", 0.5, "robust"),
    ],
)
def test_a_robustness_study_changes_the_method_only_from_plain(current, plain_accuracy, expected):
    default = robustness_selection.ClassifierChoice("robust", None, 0.8, 0)
    plain = robustness_selection.ClassifierChoice("mean", 50, plain_accuracy, 0)
    assert robustness_selection.select_method(current, default, plain)[0] == expected


def test_the_smallest_sufficient_m_is_recommended_and_disagreement_with_the_paper_is_told():
    table = {("robust", None): 1, ("mean", 10): 0.5, ("mean", 30): 0.7, ("mean", 90): 0.7}
    table |= {("nearest", 10): 0.6, ("nearest", 30): 0.8, ("nearest", 90): 0.805}
    points = [
        NoisePoint(sigma=0.1, classifier=name, levels=levels, accuracy=value, accuracy_spread=0, queries=1)
        for (name, levels), value in table.items()
    ]
    default, plain = robustness_selection.select_classifiers(points)
    assert plain[:3] == ("nearest", 30, 0.8)
    assert "worse at σ = 0.1" in robustness_selection.format_summary(points, default, plain)[-1]
