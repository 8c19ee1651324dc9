"""The parts of the OpenAPI document that FastAPI cannot infer."""

from typing import Any, Literal

from fastapi import FastAPI

from api.errors import MEDIA_TYPE
from api.middleware.authentication import get_required_access
from ume_client.schemas.common import COLLECTION_NAME, NAME_RULE, Problem
from ume_client.schemas.uploads import JsonUpload, Options

Body = Literal["image", "pair", "examples", "batch", "archive"]
Json = dict[str, Any]

DESCRIPTION = """
Recognises an object from a few example images, with no training, however it is rotated, scaled, sheared or
buried in noise. It says where the object lies, or that it is unknown.

```sh
curl -X PUT  localhost:8000/v1/collections/cards
curl --data-binary @queen.png 'localhost:8000/v1/collections/cards/examples?label=queen'
curl --data-binary @photo.jpg  localhost:8000/v1/collections/cards/classify
```

A **collection** has a method with its settings, and holds **examples**, which are labelled images. A
**class** is the examples that share a label. A **job** is an asynchronous task on a collection.

- **Images** go as the raw body under any Content-Type, as a multipart file, or as JSON with base64.
- **Coordinates** are pixels of the image upright at its uploaded size, from the top left pixel's centre.
- **Writes** are durable once acknowledged, and idempotent.
- **Errors** are RFC 9457 problem documents whose `detail` says what to change. Retry a 503 after
  `Retry-After` seconds.
- **Keys**, if the service has any, go in `Authorization: Bearer KEY` or `X-API-Key`.
"""

TAGS = [
    {"name": "Recognition", "description": "What an image shows, and where."},
    {"name": "Collections", "description": "Sets of examples, each with its own method and settings."},
    {"name": "Examples", "description": "The labelled images that a collection recognises by."},
    {"name": "Classes", "description": "The examples that share a label, with their mean subspace."},
    {"name": "Jobs", "description": "Studies of which method suits a collection, and changes of method."},
    {"name": "Service", "description": "Health, metrics and limits."},
]

_FILE = {"type": "string", "format": "binary"}
_FILES = {"type": "array", "items": _FILE}
_MASK = _FILE | {"description": "An image of the same size, bright or opaque on the object."}
_LABEL = {"type": "string", "description": "One for all files, or repeated for each in turn."}
_PARTS: dict[Body, Json] = {  # the first is required, and for a pair both
    "image": {"image": _FILE, "mask": _MASK},
    "pair": {"a": _FILE, "b": _FILE},
    "examples": {
        "images": _FILES | {"description": "Images, or zips of them."},
        "label": _LABEL,
        "metadata": _LABEL | {"description": "A JSON object for all files, or repeated for each in turn."},
        "mask": _MASK,
    },
    "batch": {"images": _FILES},
}
_ERROR_RESPONSES = {
    "400": "The request is malformed.",
    "401": "The API key is missing or wrong.",
    "403": "The key may only classify or, without keys, the request is not from this machine.",
    "404": "There is no such collection, class, example or job.",
    "408": "The upload stalled.",
    "409": "The request conflicts with the stored state.",
    "413": "A limit is exceeded. `GET /v1/info` lists them.",
    "415": "The file is not an image in a supported format.",
    "422": "The request is well-formed but invalid.",
    "503": "The service is overloaded, or Redis is down or full. Retry after `Retry-After` seconds.",
}


def describe_binary_response(description: str, *media_types: str) -> dict[int | str, Json]:
    return {200: {"description": description, "content": {kind: {"schema": _FILE} for kind in media_types}}}


def describe_upload_operation(body: Body, options: type[Options], *, path: str) -> Json:
    """The parameters and request body of a route that reads them itself."""
    parameters = [
        {
            "name": name,
            "in": "query",
            "description": schema.pop("description", ""),
            "schema": _strip_null_type(schema),
        }
        for name, schema in options.model_json_schema()["properties"].items()
    ]
    if "{job_id}" in path:
        job_id = {"name": "job_id", "in": "path", "required": True, "description": "The job's `id`."}
        parameters.insert(0, job_id | {"schema": {"type": "string"}})
    if "{name}" in path:
        schema = {"type": "string", "pattern": COLLECTION_NAME}
        description = f"The collection: {NAME_RULE}."
        parameters.insert(
            0, {"name": "name", "in": "path", "required": True, "description": description, "schema": schema}
        )
    return {"parameters": parameters, "requestBody": {"required": True, "content": _describe_content(body)}}


def complete_openapi_document(app: FastAPI) -> None:
    """Add the keys and the problem documents to every operation."""
    generate_document = app.openapi

    def get_document() -> Json:
        document = generate_document()
        components = document["components"]
        if "securitySchemes" not in components:
            components["securitySchemes"] = {
                "bearer": {"type": "http", "scheme": "bearer"},
                "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
            }
            components["schemas"] |= {
                kind.__name__: kind.model_json_schema() for kind in (Problem, JsonUpload)
            }
            for schema_name in ("HTTPValidationError", "ValidationError"):
                components["schemas"].pop(schema_name, None)
            for path, operations in document["paths"].items():
                for method, operation in operations.items():
                    _complete_operation(method.upper(), path, operation)
        return document

    app.openapi = get_document  # type: ignore[method-assign]


def _strip_null_type(schema: Json) -> Json:
    """Describe a nullable query parameter as an optional one."""
    return schema["anyOf"][0] if "anyOf" in schema else schema


def _describe_content(body: Body) -> Json:
    if body == "archive":
        return {"application/octet-stream": {"schema": _FILE}}
    required = list(_PARTS[body])[: 2 if body == "pair" else 1]
    content = {
        "multipart/form-data": {
            "schema": {"type": "object", "properties": _PARTS[body], "required": required}
        },
        "application/json": {"schema": {"$ref": "#/components/schemas/JsonUpload"}},
    }
    return content if body in ("pair", "batch") else {"application/octet-stream": {"schema": _FILE}} | content


def _complete_operation(method: str, path: str, operation: Json) -> None:
    statuses = {"403"}
    if get_required_access(method, path) != "none":
        operation["security"] = [{"bearer": []}, {"header": []}, {}]
        statuses |= {"401", "422", "503"}
    if "{" in path or path == "/v1/jobs":
        statuses |= {"404", "409"}
    if body := operation.get("requestBody"):
        statuses |= {"400", "408", "413"} | ({"415"} if "multipart/form-data" in body["content"] else set())
    if path == "/readyz":
        statuses.add("503")
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for status in sorted(statuses):
        operation["responses"][status] = {"description": _ERROR_RESPONSES[status], "content": content}
