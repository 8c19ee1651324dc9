import csv
import io
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from service.jobs import runner
from service.recognition.robust.method import RobustMethod
from service.store.keys import JobKeys
from tests.support.jobs import SMALL_COMPARISON, SMALL_ROBUSTNESS

HOSTILE = ["<img src=x onerror=alert(1)>", '=1+1" onmouseover="', "$x^$ </style>"]


def count_thumbnails(service, job):
    return service.http.get(job["reports"]["html"]).text.count("data:image/jpeg")


def test_a_comparison_scores_every_cell_and_its_winner_changes_no_other_setting(tiles):
    tiles.run("refit", settings={"method": "robust"})
    job_id, progress = tiles.submit("comparison", split={"repeats": 1}), []
    while context := runner.claim_task(tiles.store, job_id):
        runner.execute_task(context)
        progress.append(tiles.get_job(job_id)["progress"])
    result = tiles.get_job(job_id)["result"]
    assert progress == sorted(set(progress))
    assert progress[-1] == 1
    assert len({(cell["descriptor"], cell["embedding"]) for cell in result["cells"]}) == 35
    assert all(cell["accuracy"] == 1 and cell["held_out"]["closest_centroid"] > 0 for cell in result["cells"])
    assert result["recommendation"]["refit"]["settings"] == {"method": "robust"}
    default, *others = result["finalists"]
    assert all(other["deformed_accepted"] < default["deformed_accepted"] for other in others)
    assert {key for key in tiles.list_job_keys() if key.startswith(job_id)} == {job_id}
    tiles.http.put(tiles.path, json={"max_scale": 1.1}).raise_for_status()
    applied = tiles.finish(tiles.http.post("/v1/jobs", json=result["recommendation"]["refit"]).json()["id"])
    assert applied["result"]["settings"]["max_scale"] == 1.1


@pytest.mark.parametrize("scene_search", [False, True])
def test_stored_features_and_descriptors_give_the_result_of_extraction(tiles, monkeypatch, scene_search):
    tiles.run("refit", settings={"method": "robust", "scene_search": scene_search})
    parameters = {"descriptors": ["eoh+colour"], "embeddings": ["fda"], "split": {"repeats": 1}}
    with monkeypatch.context() as patch:
        patch.delattr(RobustMethod, "extract_features")  # a call would fail the job
        result = tiles.run("comparison", **parameters)["result"]

    job_id = tiles.submit("comparison", **parameters)
    runner.execute_task(runner.claim_task(tiles.store, job_id))
    assert tiles.store.redis.hdel(JobKeys(job_id).working_data, "blank:0")  # as an earlier release left it
    tiles.run("refit", settings={"method": "plain"})
    assert tiles.finish(job_id)["result"] == result


def test_an_embedded_baseline_can_run_before_the_descriptors_are_stored(tiles):
    tiles.run("refit", settings={"method": "embedded", "descriptor": "lbp", "embedding": "fda"})
    job_id = tiles.submit("comparison", **SMALL_COMPARISON)
    contexts = {each.task.name: each for each in iter(lambda: runner.claim_task(tiles.store, job_id), None)}
    runner.execute_task(contexts["baseline:1"])
    assert tiles.store.jobs.get_task_store(job_id).read_states().done == {"baseline:1"}


def test_chosen_cells_and_dimensions_are_obeyed_with_the_fewest_examples(service):
    service.enrol("ab", range(3))
    cells = [{"descriptor": "ume", "embedding": "dla"}, {"descriptor": "hog", "embedding": "fda"}]
    result = service.run("comparison", cells=cells, dimensions=[1, 4], split={"repeats": 1})["result"]
    curves = {cell["embedding"]: [point["dimensions"] for point in cell["curve"]] for cell in result["cells"]}
    assert curves == {"dla": [1, 4], "fda": [1]}
    assert result["recommendation"]["name"] == "plain, M = 50, mean classifier (current)"


def test_a_study_keeps_the_examples_that_it_started_with_until_it_ends(tiles):
    parameters = {"descriptors": ["eoh"], "embeddings": ["fda"], "split": {"repeats": 1}}
    expected = tiles.run("comparison", **parameters)
    job_id = tiles.submit("comparison", **parameters)
    tiles.enrol(["late"], first_seed=9)
    tiles.http.delete(f"{tiles.path}/classes/{tiles.list_classes()[0]['id']}").raise_for_status()
    job = tiles.finish(job_id)
    assert job["result"] == expected["result"]
    assert tiles.list_job_keys() == {expected["id"], job_id}
    assert count_thumbnails(tiles, job) == count_thumbnails(tiles, expected) == 2
    tiles.http.delete(tiles.path)
    assert count_thumbnails(tiles, job) == 0


def test_deleting_a_collection_ends_its_jobs_and_their_data(tiles):
    job_id = tiles.submit("comparison")
    context = runner.claim_task(tiles.store, job_id)
    tiles.http.delete(f"{tiles.path}/classes/{tiles.list_classes()[0]['id']}")
    tiles.http.delete(tiles.path)
    runner.execute_task(context)
    job = tiles.get_job(job_id)
    assert (job["status"], "collection was deleted" in job["error"]) == ("failed", True)
    assert tiles.list_job_keys() == {job_id}


def test_robustness_needs_one_image_a_class_and_shows_what_noise_does(service):
    service.enrol("abcd", [0])
    job = service.run("robustness", **SMALL_ROBUSTNESS)
    accuracy = {
        (item["classifier"], item["levels"], item["sigma"]): item["accuracy"]
        for item in job["result"]["points"]
    }
    assert len(accuracy) == 10
    assert accuracy["mean", 30, 0] == accuracy["nearest", 30, 0] == accuracy["robust", None, 0] == 1
    assert accuracy["mean", 30, 0.3] < accuracy["robust", None, 0.3]
    assert (job["request"]["classes"], job["result"]["recommended_levels"]) == (4, 30)
    assert len(list(csv.DictReader(io.StringIO(service.http.get(job["reports"]["csv"]).text)))) == 10
    assert service.http.get(job["reports"]["html"]).text.count("data:image/png") == 2


def test_the_reports_agree_and_labels_stay_text(service):
    service.enrol(HOSTILE)
    job = service.run("comparison", **SMALL_COMPARISON)
    reports = {report_format: service.http.get(path) for report_format, path in job["reports"].items()}
    assert reports["json"].json() == job["result"]
    rows = list(csv.DictReader(io.StringIO(reports["csv"].text)))
    dunn = [cell["held_out"]["dunn"] for cell in job["result"]["cells"]]
    assert [float(row["held_out_dunn"]) for row in rows] == pytest.approx(dunn)
    assert not re.search(r"https?://|<script", reports["html"].text)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_content(reports["html"].text)
        assert sorted(page.locator(".key bdi").all_inner_texts()) == sorted(HOSTILE)
        assert page.locator("[onerror], [onmouseover]").count() == 0
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 1 + 2 + 8  # curves, scatter rows, heat maps
    assert all(widths)
