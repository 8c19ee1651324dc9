"""The API and a worker on a real primary, replica and Sentinel."""

import pytest

from tests.support.api import PLAIN, generate_image_file, run_api
from tests.support.polling import wait_until
from tests.support.redis_topologies import (
    HOST,
    SentinelDeployment,
    Workload,
    is_replicating,
    request_until_served,
    run_worker,
)


@pytest.fixture(scope="module")
def deployment(start_node):
    return SentinelDeployment(start_node)


@pytest.fixture(scope="module")
def api(deployment):
    with run_worker(deployment.url), run_api(deployment.url, redis_timeout=0.5) as client:
        yield client


def test_a_primary_whose_replica_was_promoted_acknowledges_nothing(deployment, api):
    path = "/v1/collections/split"
    request_until_served(api, "PUT", path, json=PLAIN)
    deployment.replica.call("REPLICAOF", "NO", "ONE")
    try:
        for _ in range(2):  # the second attempt finds a duplicate, and writes nothing
            response = api.post(f"{path}/examples?label=x", content=generate_image_file(1))
            assert (response.status_code, "replicas" in response.text) == (503, True)
    finally:
        deployment.replica.call("REPLICAOF", HOST, deployment.primary.port)
    request_until_served(api, "POST", f"{path}/examples?label=x", content=generate_image_file(1))
    wait_until(lambda: is_replicating(deployment.replica))
    assert deployment.replica.client.hlen("ume:{split}:examples") == 1


def test_enrolments_queries_and_jobs_continue_through_a_failover(deployment, api):
    with Workload(api, "failover").run() as workload:
        workload.wait_for_job(workload.submit_refit(levels=18))  # the worker is now connected
        job_id = workload.submit_refit(levels=16)
        deployment.primary.kill()
        workload.wait_for_job(job_id)
    assert deployment.replica.client.info("replication")["role"] == "master"
    assert request_until_served(api, "GET", "/readyz").json()["warnings"] == []

    # The old primary is now a replica that is down, which a Sentinel without a quorum cannot excuse.
    deployment.sentinel.call("SENTINEL", "SET", "main", "quorum", 2)
    response = api.put("/v1/collections/minority", json=PLAIN)
    assert (response.status_code, "replicas" in response.text) == (503, True)
