"""Health, metrics and limits."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from api.dependencies import Context
from api.metrics import render_metrics
from service.errors import UnavailableError
from ume_client.schemas.status import Health, Readiness, ServiceInfo

router = APIRouter(tags=["Service"])

LOAD_WAIT_SECONDS = 0.5


@router.get("/healthz")
async def health() -> Health:
    """The process is alive, whatever the state of Redis."""
    return Health(status="ok")


@router.get("/readyz")
def readiness(context: Context) -> Readiness:
    """Redis takes writes and the stored features are current. Otherwise a 503 says which is not so."""
    context.store.health.check_writable()
    if not context.maintenance.ready.wait(LOAD_WAIT_SECONDS):
        raise UnavailableError("The collections are being checked or upgraded.")
    return Readiness(status="ready", warnings=context.maintenance.warnings)


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(context: Context) -> Response:
    """Prometheus metrics, summed over the server's processes. Any key may read them."""
    return Response(render_metrics(context.store), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/v1/info")
async def info(context: Context, request: Request) -> ServiceInfo:
    """The version and limits, and what the key sent allows. It needs no key."""
    return ServiceInfo(
        version=request.app.version,
        key_required=bool(context.settings.api_keys),
        access=request.scope["access"],
        limits={name: value for name, value in context.settings if name.startswith("max_")},
    )
