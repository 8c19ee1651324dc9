import pytest

from tests.support.jobs import run_job_service


@pytest.fixture
def service(redis_url, redis_client):
    with run_job_service(redis_url) as service:
        yield service


@pytest.fixture
def tiles(service):
    service.enrol()
    return service
