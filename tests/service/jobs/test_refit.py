from service.collections import refit
from service.jobs import planning, runner
from service.jobs.context import TaskContext
from service.jobs.handlers import refit as refit_handler

EMBEDDED = {"method": "embedded", "descriptor": "hog+colour", "embedding": "mfa"}


def get_means(service):
    return [
        service.http.get(f"{service.path}/classes/{item['id']}").json()["projection"]
        for item in service.list_classes()
    ]


def get_method(service):
    return service.http.get(service.path).json()["method"]


def test_an_embedded_collection_answers_in_the_same_shape_and_learns_at_once(tiles):
    before = tiles.classify(1, 6)
    tiles.run("refit", settings=EMBEDDED)
    after = tiles.classify(1, 6)
    assert (after["label"], after.keys(), after["matches"][0].keys()) == (
        "b",
        before.keys(),
        before["matches"][0].keys(),
    )
    assert tiles.classify(7, 1)["reason"] == "unknown"
    tiles.enrol(["new"], [0], first_seed=7)
    assert tiles.classify(7, 1)["label"] == "new"


def test_plain_means_are_unchanged_by_a_refit_away_and_back(tiles):
    before = get_means(tiles)
    for settings in (EMBEDDED, {"method": "robust"}):
        tiles.run("refit", settings=settings)
        assert get_means(tiles) != before
    settings = tiles.run("refit", settings={"method": "plain"})["result"]["settings"]
    assert get_means(tiles) == before
    assert (settings["descriptor"], settings["scene_search"]) == (None, False)


def test_the_old_method_answers_until_the_switch_and_no_enrolment_is_lost(tiles, monkeypatch):
    job_id, observed_methods, report_progress = (
        tiles.submit("refit", settings=EMBEDDED),
        [],
        TaskContext.report_progress,
    )
    assert tiles.post("refit", settings={"method": "robust"}).status_code == 409

    def interfere(context, fraction):
        if not observed_methods:
            tiles.enrol(["meanwhile"], [0], first_seed=7)
        observed_methods.append(get_method(tiles))
        report_progress(context, fraction)

    monkeypatch.setattr(TaskContext, "report_progress", interfere)
    assert tiles.finish(job_id)["result"]["examples"] == 19
    assert (set(observed_methods), get_method(tiles)) == ({"plain"}, "embedded")
    assert tiles.classify(7, 1)["label"] == "meanwhile"


def test_a_refit_keeps_settings_that_changed_while_it_was_queued_or_running(tiles, monkeypatch):
    job_id = tiles.submit("refit", settings={"method": "robust", "max_scale": 3, "max_stretch": 2})
    tiles.http.put(tiles.path, json={"max_scale": 1.1}).raise_for_status()
    monkeypatch.setattr(
        TaskContext, "report_progress", lambda *_: tiles.http.put(tiles.path, json={"allow_mirror": True})
    )
    expected = {"method": "robust", "max_stretch": 2, "max_scale": 1.1, "allow_mirror": True}
    assert tiles.finish(job_id)["result"]["settings"].items() >= expected.items()
    assert tiles.http.get(tiles.path).json().items() >= expected.items()


def test_a_sharded_refit_extracts_each_example_once_with_the_same_result(tiles, monkeypatch):
    tiles.run("refit", settings={"method": "robust"})
    expected, extracted_ids, extract_or_raise = get_means(tiles), [], refit.extract_or_raise
    tiles.run("refit", settings={"method": "plain"})

    def record_extraction(method, example_id, source):
        extracted_ids.append(example_id)
        return extract_or_raise(method, example_id, source)

    for module in (planning, refit_handler):
        monkeypatch.setattr(module, "REFIT_SHARD_SIZE", 10)
    for module in (refit, refit_handler):
        monkeypatch.setattr(module, "extract_or_raise", record_extraction)
    job_id = tiles.submit("refit", settings={"method": "robust"})
    shards = [runner.claim_task(tiles.store, job_id) for _ in range(2)]
    assert runner.claim_task(tiles.store, job_id) is None
    for context in shards:
        runner.execute_task(context)
    assert len(extracted_ids) == 18
    tiles.enrol(["meanwhile"], [0], first_seed=7)
    assert tiles.finish(job_id)["result"]["examples"] == len(extracted_ids) == len(set(extracted_ids)) == 19
    assert get_means(tiles)[:-1] == expected


def test_a_cancelled_refit_never_switches(tiles):
    job_id = tiles.submit("refit", settings={"method": "robust"})
    context = runner.claim_task(tiles.store, job_id)
    tiles.http.post(f"/v1/jobs/{job_id}/cancel")
    runner.execute_task(context)
    assert (tiles.get_job(job_id)["status"], get_method(tiles)) == ("cancelled", "plain")


def test_a_refit_that_is_switching_cannot_be_cancelled(tiles):
    job_id = tiles.submit("refit", settings={"method": "robust"})
    runner.claim_task(tiles.store, job_id).tasks.block_cancellation()
    assert tiles.http.post(f"/v1/jobs/{job_id}/cancel").status_code == 409
