"""Routes requests to pages, actions, logs and metrics, and turns refusals into notices."""

import time
from collections.abc import Callable
from functools import partial
from itertools import chain

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from jobyard.client import Client, JobyardError, Unreachable
from jobyard.model.text import printable
from jobyard.web import actions, metrics, pages
from jobyard.web.guard import Guard
from jobyard.web.links import Links
from jobyard.web.pages import Page
from jobyard.web.rendering import STATIC, render

REST_PER_WORK = 40  # a page that is slow to make is refreshed less often, so that it never takes much from the work
PageMaker = Callable[[Client, Links], Page]


def application(client: Client, token: str) -> Starlette:
    site = _Site(client, token)
    makers: dict[str, PageMaker] = {
        "/": pages.overview,
        "/jobs": pages.jobs,
        "/hosts": pages.hosts,
        "/jobs/{address:path}": pages.job_or_task,
    }
    routes = [
        *(Route(path, partial(site.page, make), methods=["GET", "POST"]) for path, make in makers.items()),
        Route("/logs/{address:path}", site.log),
        Route("/metrics", site.metrics),
        Mount("/static", StaticFiles(directory=STATIC)),
    ]
    handlers = {JobyardError: site.notice, 404: site.notice}
    return Starlette(routes=routes, middleware=[Middleware(Guard, token=token)], exception_handlers=handlers)


class _Site:
    def __init__(self, client: Client, token: str) -> None:
        self._client = client
        self._token = token

    def page(self, make: PageMaker, request: Request) -> Response:
        began, links = time.monotonic(), Links(request, self._token)
        if request.method == "POST":
            count = actions.carry_out(self._client, links.query)
            return RedirectResponse(links.location(done=links.query["do"], count=count), 303)
        self._require_server()
        page = make(self._client, links)
        rest = max(page.refresh_seconds, REST_PER_WORK * (time.monotonic() - began))
        return HTMLResponse(render(page, links, refresh_seconds=min(rest, 60), outcome=actions.outcome(links.query)))

    def log(self, request: Request) -> Response:
        self._require_server()
        links = Links(request, self._token)
        attempt, stderr = pages.number(links.query, "attempt"), links.query.get("stream") == "stderr"
        pieces = self._client.job(links.address).logs(stderr=stderr, attempt=attempt)
        return StreamingResponse(chain([next(pieces, b"")], pieces), media_type="text/plain")  # a refusal comes first

    def metrics(self, _: Request) -> Response:
        return Response(metrics.exposition(self._client), media_type=CONTENT_TYPE_LATEST)

    def notice(self, request: Request, error: Exception) -> Response:
        away, links = isinstance(error, Unreachable), Links(request, self._token)
        if isinstance(error, JobyardError):
            cause, cure, code = error.cause, error.cure, 503 if away else 400
        else:
            assert isinstance(error, HTTPException)
            cause, cure, code = "There is no such page.", "", 404
        # A notice refreshes itself into what was asked for, and a log must never be taken for a page.
        if "hx-request" in request.headers or request.url.path.startswith(("/logs/", "/metrics")):
            return PlainTextResponse(printable(f"{cause} {cure}"), code)
        page = Page("notice.html", {"cause": cause, "cure": cure, "away": away, "acted": request.method == "POST"})
        return HTMLResponse(render(page, links, refresh_seconds=page.refresh_seconds * away), code)

    def _require_server(self) -> None:
        """Any other request would start one that the user has stopped."""
        if not self._client.server_status().running:
            raise Unreachable(
                "The server is not running.", "Unfinished jobs go on when it starts: jobyard server start"
            )
