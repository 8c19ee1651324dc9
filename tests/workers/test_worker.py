"""Real worker processes, on a Redis of their own that the tests kill."""

import os
import subprocess
import sys

import psutil
import pytest

from cli.server.redis_server import run_private_redis
from service.jobs import runner
from service.store.keys import JobKeys
from tests.support.jobs import SMALL_ROBUSTNESS, run_job_service
from tests.support.polling import wait_until
from workers.tasks import work_on

DISTANT_TIMESTAMP = 2**32
REDIS_TIMEOUT_SECONDS = 0.3
LONG_TASK = {
    "runs": 1,
    "size": 1024,
    "training_views": 100,
    "test_views": 100,
    "sigmas": [0.1],
    "levels": [10],
}


@pytest.fixture
def redis_server(tmp_path):
    with run_private_redis(tmp_path) as server:
        yield server


@pytest.fixture
def tiles(redis_server):
    with run_job_service(redis_server.url) as service:
        service.enrol(views=[0])
        yield service


@pytest.fixture
def start_worker(redis_server):
    workers = []

    def start(**variables):
        environment = os.environ | {"UME_REDIS_URL": redis_server.url} | variables
        workers.append(subprocess.Popen([sys.executable, "-m", "workers.main"], env=environment))
        return workers[-1]

    yield start
    for worker in workers:
        worker.kill()
        worker.wait()


def submit_and_wait_for_start(service, kind, **parameters):
    job_id = service.submit(kind, **parameters)
    wait_until(lambda: service.get_job(job_id)["status"] != "queued")
    return job_id


def wait_for_result(service, job_id):
    wait_until(lambda: service.get_job(job_id).get("finished_at"), timeout=120)
    return service.get_job(job_id)["result"]


def count_claimed_tasks(tasks):
    states = tasks.read_states()
    return len(states.done | states.leased)


def set_lease_expiry(service, job_id, timestamp):
    key, redis = JobKeys(job_id).tasks, service.store.redis
    redis.hset(key, mapping={field: timestamp for field in redis.hkeys(key) if field.startswith(b"lease:")})


def test_a_job_survives_the_death_of_its_worker_and_of_redis(tiles, start_worker, redis_server, capfd):
    parameters = SMALL_ROBUSTNESS | {"runs": 4}
    expected = tiles.run("robustness", **parameters)["result"]
    job_id = tiles.submit("robustness", **parameters)
    tasks = tiles.store.jobs.get_task_store(job_id)
    runner.claim_task(tiles.store, job_id)  # the job cannot end until this lease does
    set_lease_expiry(tiles, job_id, DISTANT_TIMESTAMP)
    first = start_worker()
    wait_until(lambda: count_claimed_tasks(tasks) > 1)
    first.kill()
    first.wait()
    set_lease_expiry(tiles, job_id, DISTANT_TIMESTAMP)

    second = start_worker(UME_REDIS_TIMEOUT=str(REDIS_TIMEOUT_SECONDS))
    wait_until(lambda: count_claimed_tasks(tasks) == parameters["runs"])
    wait_until(lambda: any("b" in client["flags"] for client in tiles.store.redis.client_list()))
    with pytest.raises(subprocess.TimeoutExpired):
        second.wait(2 * REDIS_TIMEOUT_SECONDS)
    assert "Timeout reading" not in capfd.readouterr().err  # an idle worker blocks for longer than that

    redis_server.kill()
    wait_until(lambda: "Redis" in capfd.readouterr().err)
    redis_server.start()
    redis_server.wait_until_ready()
    set_lease_expiry(tiles, job_id, 0)
    tiles.store.jobs.enqueue(job_id)
    assert wait_for_result(tiles, job_id) == expected
    assert second.poll() is None


def test_a_cancelled_task_is_interrupted_and_a_stopped_worker_releases_its_task(
    tiles, start_worker, redis_server, capfd
):
    worker = start_worker()
    job_id = submit_and_wait_for_start(tiles, "robustness", **LONG_TASK)
    tiles.http.post(f"/v1/jobs/{job_id}/cancel").raise_for_status()
    assert wait_for_result(tiles, tiles.submit("refit", settings={"levels": 20}))["examples"] == 3
    assert (tiles.get_job(job_id)["status"], tiles.get_job(job_id)["progress"] < 0.2) == ("cancelled", True)
    assert "Restarting to stop a task" in capfd.readouterr().err

    job_id = submit_and_wait_for_start(tiles, "robustness", **LONG_TASK)
    process = psutil.Process(worker.pid)
    assert (process.children(), redis_server.url in " ".join(process.cmdline())) == ([], False)
    worker.terminate()
    assert worker.wait(10) == 0
    assert tiles.store.jobs.get_task_store(job_id).read_states().leased == set()


def test_jobs_run_under_an_acl_of_the_services_keys_despite_invalid_api_settings(tiles, start_worker):
    tiles.store.redis.execute_command("ACL SETUSER default resetkeys resetchannels ~ume:*")
    start_worker(UME_HOST="0.0.0.0", UME_CLASSIFY_KEYS="0123456789abcdef", UME_PORT="none")
    assert wait_for_result(tiles, tiles.submit("refit", settings={"levels": 20}))["examples"] == 3


@pytest.mark.parametrize(("time_slice_seconds", "expected_status"), [(0, "running"), (3600, "succeeded")])
def test_a_message_runs_tasks_for_one_time_slice(tiles, monkeypatch, time_slice_seconds, expected_status):
    monkeypatch.setattr("workers.tasks.get_store", lambda: tiles.store)
    monkeypatch.setattr("workers.tasks.TIME_SLICE_SECONDS", time_slice_seconds)
    job_id = tiles.submit("robustness", **SMALL_ROBUSTNESS | {"runs": 1})
    assert work_on(job_id)
    assert tiles.get_job(job_id)["status"] == expected_status
