"""The HTTP application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from importlib.metadata import version

import cv2
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from api.console import mount_console
from api.dependencies import Resources
from api.errors import reraise_error
from api.middleware.authentication import AuthenticationMiddleware
from api.middleware.json_body import JsonBodyMiddleware
from api.middleware.observability import ObservabilityMiddleware
from api.middleware.trailing_slash import TrailingSlashMiddleware
from api.openapi import DESCRIPTION, TAGS, complete_openapi_document
from api.routes import classes, collections, examples, jobs, labels, recognition, status
from service.logs import configure_logging, redirect_stderr_to_log
from service.settings import Settings, load_settings


def create_app(settings: Settings | None = None) -> FastAPI:
    """Build the application. `settings` defaults to the `UME_*` environment variables."""
    settings = settings or load_settings()
    configure_logging(settings.log_level)
    redirect_stderr_to_log()
    cv2.setNumThreads(1)  # parallelism comes from the request threads

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with closing(Resources(settings)) as app.state.resources:
            app.state.resources.maintenance.start()
            yield

    app = FastAPI(
        title="ume-service",
        version=version("ume-service"),
        description=DESCRIPTION,
        openapi_tags=TAGS,
        docs_url=None,
        redoc_url=None,
        servers=[{"url": "."}],  # relative to the document, so that /docs works under a proxy's path prefix
        redirect_slashes=False,
        lifespan=lifespan,
        exception_handlers={HTTPException: reraise_error, RequestValidationError: reraise_error},
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    routers = [
        routes.router for routes in (recognition, examples, classes, collections, jobs, labels, status)
    ]
    for router in routers:
        app.include_router(router)
    app.state.routes = [route for router in routers for route in router.routes]
    mount_console(app)
    complete_openapi_document(app)
    app.add_middleware(JsonBodyMiddleware)  # the innermost
    app.add_middleware(TrailingSlashMiddleware)
    app.add_middleware(AuthenticationMiddleware, settings=settings)
    app.add_middleware(ObservabilityMiddleware)
    if settings.allowed_origins:  # outermost: a preflight carries no key, and errors need the headers too
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.allowed_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            allow_private_network=True,
            expose_headers=["Content-Disposition", "Retry-After", "X-Request-Id"],
        )
    return app
