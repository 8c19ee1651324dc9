import json

from service.jobs import runner
from service.store.job_queue import get_queue
from service.store.keys import JobKeys
from tests.support.jobs import SMALL_COMPARISON, SMALL_ROBUSTNESS


def test_workers_get_different_tasks_and_their_order_does_not_matter(tiles):
    expected = tiles.run("comparison", **SMALL_COMPARISON)["result"]
    job_id, widths = tiles.submit("comparison", **SMALL_COMPARISON), []
    while batch := list(iter(lambda: runner.claim_task(tiles.store, job_id), None)):
        widths.append(len({context.task.name for context in batch}))
        for context in [*reversed(batch), batch[0]]:
            runner.execute_task(context)
    assert widths == [3, 4, 3, 1]
    assert tiles.get_job(job_id)["result"] == expected


def test_a_comparison_that_format_1_left_unfinished_is_completed(tiles):
    job_id = tiles.submit("comparison", **SMALL_COMPARISON)
    working_data, tasks = JobKeys(job_id).working_data, tiles.store.jobs.get_task_store(job_id)
    steps = [
        ["describe", "", 1, 0.1, []],
        ["default", "", 2, 0.1, []],
        ["embed", "", 4, 0.1, ["describe"]],
        ["draw", "", 1, 0.1, ["embed"]],
        ["finalist", "", 4, 0.1, ["embed"]],
        ["conclude", "", 1, 0.1, ["default", "draw", "finalist"]],
    ]
    tiles.store.redis.hset(
        working_data, "brief", json.dumps(json.loads(tasks.read_spec()) | {"steps": steps})
    )
    tasks.complete(
        "default:0", 0.1, {"default:0": b'{"picking":[],"reserved":[],"deformed":[],"strangers":[]}'}
    )
    job = tiles.finish(job_id)
    assert (job["status"], job["progress"], len(job["result"]["finalists"])) == ("succeeded", 1, 4)


def test_a_task_that_keeps_crashing_fails_the_job_with_a_reason(tiles):
    job_id, attempts = tiles.submit("refit", settings={"levels": 20}), 0
    while context := runner.claim_task(tiles.store, job_id):
        attempts += 1
        tiles.store.redis.hset(JobKeys(job_id).tasks, f"lease:{context.task.name}", 0)  # as if it had run out
    job = tiles.get_job(job_id)
    assert (attempts, job["status"], "crashed 3 times" in job["error"]) == (3, "failed", True)


def test_a_task_that_is_handed_back_is_no_crash(tiles):
    job_id = tiles.submit("refit", settings={"levels": 20})
    for _ in range(5):
        context = runner.claim_task(tiles.store, job_id)
        context.tasks.release(context.task.name)
    assert tiles.finish(job_id)["status"] == "succeeded"


def test_an_error_in_a_task_fails_the_job(tiles, monkeypatch):
    def exhaust(context):
        raise MemoryError

    monkeypatch.setitem(runner._HANDLERS, "robustness", exhaust)
    job = tiles.finish(tiles.submit("robustness", **SMALL_ROBUSTNESS))
    assert (job["status"], "MemoryError while classifying" in job["error"]) == ("failed", True)


def test_a_full_redis_fails_the_job_and_gets_its_memory_back(tiles):
    job_id = tiles.submit("comparison")
    context = runner.claim_task(tiles.store, job_id)
    tiles.store.redis.config_set("maxmemory", 1)
    try:
        runner.execute_task(context)
    finally:
        tiles.store.redis.config_set("maxmemory", 0)
    assert "Redis is full" in tiles.get_job(job_id)["error"]
    assert tiles.list_job_keys() == {job_id}


def test_a_lost_message_is_replaced_once(tiles):
    job_id, queue = tiles.submit("comparison"), get_queue(tiles.store.redis)
    queue.empty()
    for _ in range(2):
        runner.enqueue_active_jobs(tiles.store)
    assert [message.args for message in queue.jobs] == [[job_id]]


def test_a_job_with_the_untagged_keys_of_format_1_runs(tiles, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("service.store.job_store._ID_SUFFIX", "")
        job_id = tiles.submit("refit", settings={"levels": 20})
    assert tiles.store.redis.exists(f"ume:job:{job_id}", f"ume:job:{job_id}:work") == 2
    assert tiles.finish(job_id)["status"] == "succeeded"
