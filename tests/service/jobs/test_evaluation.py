import csv
import io
import json
from datetime import timedelta

import numpy as np
import pytest
from PIL import Image
from redis.crc import key_slot

from service.jobs import planning, runner
from service.samples.augmentation import encode_image, render_view
from service.samples.objects import generate_tile
from service.store import query_store
from tests.support.jobs import generate_view_file

HOSTILE_LABEL = "=<b>x</b>"
QUERIES = {  # file name: the tile that it shows, and its labels
    "correct.png": (0, ["a"]),
    "either.png": (1, ["a", "b"]),
    "wrong.png": (2, ["a"]),
    "rejected.png": (7, ["b"]),
    "false-accept.png": (0, [HOSTILE_LABEL]),
    "true-reject.png": (8, []),
}


def generate_query_file(seed):
    return encode_image(
        render_view(generate_tile(seed), np.random.default_rng(seed), frame=(256, 256)).pixels
    )


def upload_queries(service, job_id, queries=QUERIES):
    manifest = {"queries": [{"file": name, "labels": labels} for name, (_, labels) in queries.items()]}
    files = {name: generate_query_file(seed) for name, (seed, _) in queries.items()}
    parts = [("images", part) for part in (files | {"manifest.json": json.dumps(manifest)}).items()]
    return service.http.post(f"/v1/jobs/{job_id}/queries", files=parts)


def run_evaluation(service, **parameters):
    job_id = service.submit("evaluation", **parameters)
    upload_queries(service, job_id).raise_for_status()
    service.http.post(f"/v1/jobs/{job_id}/start").raise_for_status()
    job = service.finish(job_id)
    assert job["status"] == "succeeded", job
    return job_id, job["result"]


@pytest.fixture
def catalogue(service):
    """The default method, with one example a class."""
    service.http.put(service.path, json={"method": "robust"}).raise_for_status()
    for seed, label in enumerate("abc"):
        file = encode_image(generate_tile(seed))
        service.http.post(
            f"{service.path}/examples", params={"label": label}, content=file
        ).raise_for_status()
    return service


def test_sharded_queries_are_scored_and_reported(catalogue, monkeypatch):
    monkeypatch.setattr(planning, "MIN_QUERIES_PER_TASK", 2)
    job_id, result = run_evaluation(catalogue)
    rates = [
        (result[name]["count"], result[name]["total"]) for name in ("accepted", "wrong", "false_accepts")
    ]
    assert rates == [(2, 4), (1, 4), (1, 2)]
    assert {"min_score": result["min_score"], "accepted": 2, "wrong": 1, "false_accepts": 1} in result[
        "curve"
    ]
    assert [each["filename"] for each in result["failures"]] == [
        "wrong.png",
        "false-accept.png",
        "rejected.png",
    ]
    assert {"expected": "a", "predicted": "c", "count": 1, "accepted": 1} in result["confusions"]

    path = f"/v1/jobs/{job_id}"
    page = catalogue.http.get(f"{path}/report.html").text
    assert (page.count("<article>"), HOSTILE_LABEL in page, "=&lt;b&gt;x" in page) == (3, False, True)
    rows = list(csv.DictReader(io.StringIO(catalogue.http.get(f"{path}/report.csv").text)))
    assert (len(rows), rows[2]["labels"]) == (6, f"'{HOSTILE_LABEL}")
    assert catalogue.http.get(f"{path}/plot.png").content.startswith(b"\x89PNG")
    image = catalogue.http.get(f"{path}/queries/{rows[0]['query']}/image?size=64&annotate=true").content
    assert Image.open(io.BytesIO(image)).size == (64, 64)


def test_a_query_with_two_objects_is_rejected_on_the_curve_too(catalogue):
    job_id = catalogue.submit("evaluation")
    views = [np.asarray(Image.open(io.BytesIO(generate_query_file(seed)))) for seed in (0, 1)]
    catalogue.http.post(f"/v1/jobs/{job_id}/queries?label=a", content=encode_image(np.hstack(views)))
    catalogue.http.post(f"/v1/jobs/{job_id}/start")
    result = catalogue.finish(job_id)["result"]
    assert result["failures"][0]["reason"] == "multiple"
    assert {(point["accepted"], point["wrong"]) for point in result["curve"][:70]} == {(0, 0)}


def test_a_one_scan_catalogue_is_compared_without_its_enrolled_queries(catalogue):
    assert "`evaluation`" in catalogue.post("comparison").json()["detail"]
    job_id, result = run_evaluation(catalogue)
    path = f"/v1/jobs/{job_id}/queries/{result['failures'][-1]['id']}/enrol"
    first, second = (catalogue.http.post(path).json()["examples"][0] for _ in range(2))
    assert (first["label"], second["duplicate"]) == ("b", True)
    assert (
        catalogue.http.post(f"{catalogue.path}/classify", content=generate_query_file(7)).json()["label"]
        == "b"
    )

    comparison = catalogue.run("comparison", evaluation=job_id, descriptors=["lbp"])
    assert comparison["result"]["summary"][-1] == "Queries that are also examples were left out: 1."
    assert comparison["result"]["finalists"][0]["strangers_accepted"] == 0.5
    assert job_id in catalogue.http.get(comparison["reports"]["html"]).text

    comparison_id = catalogue.submit("comparison", evaluation=job_id)
    catalogue.http.delete(f"/v1/jobs/{job_id}")
    assert "was deleted" in catalogue.finish(comparison_id)["error"]


def test_a_small_class_does_not_block_a_comparison(service):
    service.enrol(["a"], views=[0])
    service.enrol(["b"], first_seed=1)
    job = service.run("comparison", descriptors=["lbp"], split={"repeats": 1})
    assert job["result"]["summary"][-1].endswith("not tested: 1.")
    assert job["result"]["cells"][0]["held_out"]["class_indices"] == [1]
    assert service.http.get(job["reports"]["html"]).status_code == 200


def test_bad_uploads_change_nothing(tiles, monkeypatch):
    job_id, file = tiles.submit("evaluation"), encode_image(generate_view_file(0, 9))
    path, image = f"/v1/jobs/{job_id}", ("images", ("a.png", file))
    monkeypatch.setattr(query_store, "MAX_QUERIES", 2)
    for files, status in [
        ([image, ("box", (None, "0,0,9,9"))], 422),
        ([image, ("images", ("b.png", b"text"))], 415),
        ([image, ("images", ("manifest.json", b"{"))], 422),
        ([image, ("images", ("manifest.json", b'{"queries": []}'))], 422),
        ([("images", (f"{name}.png", file)) for name in "abc"], 413),
    ]:
        assert tiles.http.post(f"{path}/queries", files=files).status_code == status
    assert tiles.http.post(f"{path}/start").status_code == 409
    assert [tiles.http.post(f"{path}/queries", files=[image]).json()["total"] for _ in range(2)] == [1, 1]
    assert [tiles.http.post(f"{path}/start").status_code for _ in range(2)] == [202, 202]
    assert tiles.http.post(f"{path}/queries", files=[image]).status_code == 409
    assert tiles.http.get(f"{path}/queries/missing/image").status_code == 404
    assert tiles.http.post(f"/v1/jobs/{tiles.submit('comparison')}/start").status_code == 409


def test_a_large_query_is_stored_reduced_and_keeps_its_coordinates(catalogue):
    pixels = np.zeros((1200, 4200, 3), np.uint8)
    pixels[100:1100, 3000:4000] = Image.fromarray(generate_tile(0)).resize((1000, 1000))
    job_id = catalogue.submit("evaluation", min_score=1)
    path = f"/v1/jobs/{job_id}"
    catalogue.http.post(f"{path}/queries?label=b", content=encode_image(pixels)).raise_for_status()
    catalogue.http.post(f"{path}/start")
    (failure,) = catalogue.finish(job_id)["result"]["failures"]
    assert np.mean(failure["match"]["outline"], axis=0) == pytest.approx((3500, 600), abs=20)
    enrolment = catalogue.http.post(f"{path}/queries/{failure['id']}/enrol", json={"label": "a"}).json()
    (example,) = enrolment["examples"]
    assert example["width"] <= 1600
    assert np.mean(example["outline"], axis=0) * 4200 / example["width"] == pytest.approx((3500, 600), abs=60)


@pytest.mark.parametrize("ending", ["delete", "cancel", "timeout", "delete_collection"])
def test_queries_share_their_jobs_hash_tag_and_are_deleted_with_it(catalogue, monkeypatch, ending):
    if ending.startswith("delete"):
        job_id, _ = run_evaluation(catalogue)
    else:
        upload_queries(catalogue, job_id := catalogue.submit("evaluation"))
    keys = catalogue.store.redis.keys("ume:job:*")
    assert (len(keys) >= 3, len(set(map(key_slot, keys)))) == (True, 1)
    if ending == "timeout":
        later = runner.get_current_time() + timedelta(hours=runner.UPLOAD_TIMEOUT_HOURS, seconds=1)
        monkeypatch.setattr(runner, "get_current_time", lambda: later)
        runner.enqueue_active_jobs(catalogue.store)
    elif ending == "cancel":
        catalogue.http.post(f"/v1/jobs/{job_id}/cancel")
    else:
        catalogue.http.delete(f"/v1/jobs/{job_id}" if ending == "delete" else catalogue.path)
    assert catalogue.list_job_keys() == (set() if ending.startswith("delete") else {job_id})
