"""Schemathesis against the OpenAPI document: no 5xx, and no reply off its schema."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from api.app import create_app
from service.settings import Settings
from tests.support.api import PLAIN, CollectionClient, generate_image_file, run_api

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
DOCUMENT = create_app(Settings(log_level="warning")).openapi()
OPERATIONS = [(path, method) for path, operations in DOCUMENT["paths"].items() for method in operations]


@pytest.fixture(scope="module")
def target(api_redis):
    with run_api(api_redis, max_active_jobs=10_000) as client:  # no worker takes the jobs
        yield client, schemathesis.openapi.from_dict(DOCUMENT)


@pytest.mark.parametrize(("path", "method"), OPERATIONS)
def test_an_operation_keeps_to_the_document(target, collection, path, method):
    client, schema = target
    operation, collection_client = schema[path][method], CollectionClient(client, collection).create(**PLAIN)
    example = collection_client.enrol("a", 1)
    real = {"name": collection, "example_id": example["id"], "class_id": example["class_id"]}

    @settings(max_examples=10, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.one_of([operation.as_strategy(mode) for mode in GenerationMode]), st.booleans())
    def check(case, realistic):
        if realistic:  # or nearly every request would end at a 404 or a 415
            case.path_parameters = {key: real.get(key, value) for key, value in case.path_parameters.items()}
            if case.media_type == "application/octet-stream":
                case.body = generate_image_file(1)
            elif case.media_type == "multipart/form-data":
                case.body = (
                    {"a": generate_image_file(1), "b": generate_image_file(2)}
                    if "verify" in path
                    else {"images": [generate_image_file(1)]}
                )
        case.call_and_validate(base_url=str(client.base_url), checks=CHECKS)

    check()


def test_every_operation_and_parameter_is_explained():
    for path, method in OPERATIONS:
        operation = DOCUMENT["paths"][path][method]
        assert operation["description"], (method, path)
        assert all(each.get("description") for each in operation.get("parameters", [])), (method, path)
