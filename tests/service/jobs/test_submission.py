import pytest

from tests.support.jobs import SMALL_ROBUSTNESS, run_job_service

EMBEDDED = {"method": "embedded", "descriptor": "lbp", "embedding": "fda"}


@pytest.mark.parametrize(
    ("kind", "parameters"), [("comparison", {}), ("robustness", {}), ("refit", {"settings": EMBEDDED})]
)
def test_one_class_is_refused(service, kind, parameters):
    service.enrol(["only"])
    response = service.post(kind, **parameters)
    assert (response.status_code, "only one class" in response.json()["detail"]) == (422, True)
    assert service.list_job_keys() == set()


def test_bad_parameters_are_refused_with_their_cause(tiles):
    for kind, parameters, status, expected_message in [
        ("comparison", {"evaluation": "00"}, 404, "no job"),
        ("comparison", {"descriptors": ["sift"]}, 422, "Use one of hog, eoh"),
        ("comparison", {"cells": [{"descriptor": "hog+", "embedding": "fda"}]}, 422, "Use one of hog, eoh"),
        ("comparison", {"descriptor": "hog"}, 422, "descriptor"),
        ("comparison", {"collection": "missing"}, 404, "no collection"),
        ("robustness", {"sigmas": [-1]}, 422, "sigmas"),
        (
            "robustness",
            {"runs": 1000, "size": 1024, "training_views": 100, "test_views": 100},
            413,
            "CPU hours",
        ),
        ("refit", {"settings": {"method": "embedded"}}, 422, "`descriptor`"),
        ("refit", {"settings": EMBEDDED | {"embedding": "pca"}}, 422, "`embedding`"),
        ("refit", {"settings": {"descriptor": "hog"}}, 422, "embedded"),
        ("refit", {"settings": {"min_scale": 2, "max_scale": 1}}, 422, "min_scale"),
        ("training", {}, 422, "comparison"),
    ]:
        response = tiles.post(kind, **parameters)
        assert (response.status_code, expected_message in response.json()["detail"]) == (status, True), (
            response.text
        )
    assert tiles.list_job_keys() == set()


def test_the_limits_on_examples_and_on_unfinished_jobs(redis_url, redis_client):
    with run_job_service(redis_url, max_job_examples=17, max_active_jobs=1) as service:
        service.enrol()
        assert service.post("comparison").status_code == 413
        service.submit("refit", settings={"levels": 20})
        response = service.post("refit", settings={"levels": 30})
        assert (response.status_code, "retry-after" in response.headers) == (503, True)


def test_a_retried_submission_is_one_job(tiles):
    ids = [tiles.post("comparison", headers={"Idempotency-Key": key}).json()["id"] for key in "aab"]
    assert ids[0] == ids[1] != ids[2]


def test_jobs_are_listed_newest_first_in_pages(tiles):
    ids = [tiles.submit("robustness", **SMALL_ROBUSTNESS) for _ in range(3)]
    first = tiles.http.get("/v1/jobs", params={"limit": 2, "collection": "tiles"}).json()
    second = tiles.http.get("/v1/jobs", params={"limit": 2, "cursor": first["next"]}).json()
    assert [job["id"] for job in first["jobs"] + second["jobs"]] == ids[::-1]
    assert (first["total"], second["next"]) == (3, None)
    assert tiles.http.get("/v1/jobs", params={"collection": "other"}).json()["jobs"] == []


def test_a_job_is_cancelled_and_then_deleted_without_a_trace(tiles):
    job_id = tiles.submit("comparison")
    path = f"/v1/jobs/{job_id}"
    assert tiles.http.get(f"{path}/report.html").status_code == 409
    assert tiles.http.post(f"{path}/cancel").json()["status"] == "cancelled"
    assert tiles.finish(job_id)["status"] == "cancelled"
    assert tiles.list_job_keys() == {job_id}
    assert tiles.http.delete(path).status_code == 204
    assert (tiles.http.get(path).status_code, tiles.http.delete(path).status_code) == (404, 404)
    assert (tiles.list_job_keys(), tiles.http.get("/v1/jobs").json()["total"]) == (set(), 0)
