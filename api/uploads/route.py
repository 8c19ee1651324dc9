"""Routes that take images: the body is received on the event loop and processed on an executor."""

import asyncio
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import IO, Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.types import Receive, Scope, Send

from api.dependencies import Resources
from api.openapi import Body, describe_upload_operation
from api.protocol import DISCONNECT_EVENT_KEY
from api.uploads.body import receive_body
from api.uploads.form import Form, compute_max_encoded_bytes, read_form
from service.cancellation import cancellation_event
from service.collections.throttling import record_query
from service.errors import InvalidInputError
from service.problems import format_validation_errors
from service.serving.metadata_index import parse_filter
from service.settings import Settings
from ume_client.schemas.common import COLLECTION_NAME, NAME_RULE
from ume_client.schemas.uploads import Options

_NAME = re.compile(COLLECTION_NAME)


@dataclass
class UploadRequest[OptionsType: Options]:
    """The parsed request that a handler receives, on an executor's thread."""

    context: Resources
    name: str  # of the collection, if the route has one
    options: OptionsType
    form: Form
    path_parameters: dict[str, str]
    collection_uid: str | None  # for an enrolment: of the collection when the request began


type Handler[OptionsType: Options] = Callable[[UploadRequest[OptionsType]], BaseModel | Response]


class UploadEndpoint[OptionsType: Options]:
    """Parses a request's options and body, and calls `handler` with them."""

    def __init__(self, handler: Handler[OptionsType], body: Body, options: type[OptionsType]) -> None:
        self._handler, self._body_kind, self._default_options = handler, body, options()

    def __call__(self) -> None:
        """The signature that FastAPI inspects: it has no parameters to document or inject."""

    async def handle_request(self, scope: Scope, receive: Receive) -> Response:
        context: Resources = scope["app"].state.resources
        name = scope["path_params"].get("name", "")
        if name and not _NAME.fullmatch(name):
            raise InvalidInputError(f"A collection's name is {NAME_RULE}.")
        options = self._parse_options(scope["query_string"])
        headers = dict(scope["headers"])
        content_type = headers.get(b"content-type", b"")
        executor = context.query_executor if self._body_kind in ("image", "pair") else context.bulk_executor
        if executor is context.query_executor:
            record_query()
        limit = self._get_body_limit(content_type, context.settings)
        length = int(headers.get(b"content-length", 0))
        # Shed load early, but take a slot only once the body is complete: a stalled upload must hold none.
        executor.check_capacity()
        cancellation_event.set(scope["state"].get(DISCONNECT_EVENT_KEY))
        uid = None
        if self._body_kind == "examples" and name:  # the collection may be recreated while the body arrives
            record = await asyncio.to_thread(context.store.find_collection, name)
            uid = record.uid if record else None
        with (
            await receive_body(receive, length, limit, context.settings.max_image_bytes) as body,
            executor,
        ):
            return await executor.run(
                partial(self._call_handler, context, scope["path_params"], options, body, content_type, uid)
            )

    def _call_handler(
        self,
        context: Resources,
        path_parameters: dict[str, str],
        options: OptionsType,
        body: IO[bytes],
        content_type: bytes,
        uid: str | None,
    ) -> Response:
        form = read_form(body, content_type, context.settings)
        with context.decoding_budget.track_request():
            result = self._handler(
                UploadRequest(context, path_parameters.get("name", ""), options, form, path_parameters, uid)
            )
        return result if isinstance(result, Response) else build_json_response(result)

    def _parse_options(self, query: bytes) -> OptionsType:
        if not query:
            return self._default_options
        pairs = parse_qsl(query.decode(errors="replace"), keep_blank_values=True)
        values: dict[str, object] = dict(pairs)
        filters = [value for key, value in pairs if key == "filter"] if "filter" in values else []
        if len(values) + len(filters[1:]) < len(pairs):
            raise InvalidInputError("A parameter other than `filter` is in the URL twice. Give it once.")
        if filters:
            parse_filter(filters)  # rejects a malformed one before the body is read
            values["filter"] = filters
        try:
            return self._default_options.model_validate(values)
        except ValidationError as error:
            parameter_names = ", ".join(dict(self._default_options)) or "none"
            raise InvalidInputError(
                f"{format_validation_errors(error.errors())}. This route's parameters are: {parameter_names}."
            ) from None

    def _get_body_limit(self, content_type: bytes, settings: Settings) -> int:
        if self._body_kind == "archive":
            return settings.max_archive_bytes
        if self._body_kind in ("examples", "batch"):
            return settings.max_request_bytes
        is_encoded = self._body_kind == "pair" or content_type.startswith(
            (b"multipart/", b"application/json")
        )
        return compute_max_encoded_bytes(settings) if is_encoded else settings.max_image_bytes


class UploadRoute(APIRoute):
    """Skips FastAPI's body parsing and dependency scopes, which cost about a tenth of a query."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST":
            return await super().handle(scope, receive, send)  # raises the 405
        assert isinstance(self.endpoint, UploadEndpoint)
        response = await self.endpoint.handle_request(scope, receive)
        return await response(scope, receive, send)


def register_upload_route[OptionsType: Options](
    router: APIRouter,
    path: str,
    *,
    body: Body,
    options: type[OptionsType],
    response_model: type[BaseModel],
    responses: dict[int | str, dict[str, Any]] | None = None,
) -> Callable[[Handler[OptionsType]], Handler[OptionsType]]:
    def register(handler: Handler[OptionsType]) -> Handler[OptionsType]:
        router.add_api_route(
            path,
            UploadEndpoint(handler, body, options),
            methods=["POST"],
            name=handler.__name__,
            description=inspect.cleandoc(handler.__doc__ or ""),
            response_model=response_model,
            route_class_override=UploadRoute,
            responses=responses,
            openapi_extra=describe_upload_operation(body, options, path=router.prefix + path),
        )
        return handler

    return register


def build_json_response(document: BaseModel, status: int = 200) -> Response:
    return Response(document.__pydantic_serializer__.to_json(document), status, None, "application/json")
