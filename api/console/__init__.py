"""The web console and the API reference: static pages that load nothing from another host."""

import io
import zipfile
from functools import cache, partial
from pathlib import Path

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

PAGES = Path(__file__).parent / "static"
HEADERS = {
    # Study reports, shown in a sandboxed frame, inherit this policy: they have inline styles and images.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; "
    "style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",  # revalidated, so that an upgrade never mixes old and new modules
}


class Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(HEADERS)
        return response


def mount_console(app: FastAPI) -> None:
    assets = Assets(directory=PAGES, packages=[("fastapi_offline", "static")])  # the latter holds Swagger UI
    app.add_route("/console/samples.zip", _serve_samples, include_in_schema=False)
    app.mount("/console", assets, name="console")
    for path, page in {"/": "index.html", "/docs": "docs.html"}.items():
        app.add_route(path, partial(_serve_page, page), include_in_schema=False)


def _serve_page(name: str, request: Request) -> Response:
    return Response((PAGES / name).read_bytes(), media_type="text/html", headers=HEADERS)


def _serve_samples(request: Request) -> Response:
    return Response(_build_samples_zip(), media_type="application/zip", headers=HEADERS)


@cache
def _build_samples_zip() -> bytes:
    """What the console enrols for a newcomer who has no pictures at hand."""
    from service.samples.demo import generate_example_files

    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        for name, content in generate_example_files().items():
            files.writestr(name, content)
    return archive.getvalue()
