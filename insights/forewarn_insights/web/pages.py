"""The routes of the web pages: who may read each, and how it is made, cached and served."""

import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.resources import files
from typing import NamedTuple

from aiohttp import web

from forewarn_alerting.series.source import QueryError
from forewarn_alerting.server.view import View
from forewarn_common.config.settings import Config
from forewarn_common.net.callers import Audience, NotAllowedError, caller_of, open_to
from forewarn_common.problems import InputError
from forewarn_insights.web import blind_spots, partitions
from forewarn_insights.web.access import WITHHELD, narrowed
from forewarn_insights.web.alerts import alerts_page
from forewarn_insights.web.cache import Cache
from forewarn_insights.web.jobs import job_page, jobs_page
from forewarn_insights.web.network import network_page
from forewarn_insights.web.overview import overview_page
from forewarn_insights.web.panels import installed_panels
from forewarn_insights.web.partitions import maintenance_query
from forewarn_insights.web.rendering import render
from forewarn_insights.web.request import NotFoundError, PageRequest, Variables

log = logging.getLogger(__name__)

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
STATIC = {
    "style.css": "text/css",
    "refresh.js": "text/javascript",
    "network.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}
# In seconds. Between these, both follow `alerter.interval`.
MIN_REFRESH = 2
MAX_REFRESH = 30
MAX_CACHE_SECONDS = 5


class Page(NamedTuple):
    path: str
    template: str
    variables: Callable[[PageRequest], Awaitable[Variables]]
    audience: Audience
    """A page for owners must show nothing that it has from `PageRequest.query`."""
    params: tuple[str, ...] = ()
    """The query parameters that it reads."""


class WebPages:
    def __init__(self, notice: str = "") -> None:
        """`notice` is a banner on every page."""
        self._notice = notice
        self._panels = installed_panels()
        # Apart, so that a cluster's many users cannot crowd out its administrators.
        self._trusted_cache, self._owners_cache = Cache[tuple[int, str]](), Cache[tuple[int, str]]()
        self._workers = ThreadPoolExecutor(2, "pages")

    def queries(self) -> Iterable[str]:
        of_panels = (query for panel in self._panels for query in panel.queries)
        return [*blind_spots.QUERIES, *partitions.QUERIES, maintenance_query(Config()), *of_panels]

    def routes(self, view: Callable[[], View]) -> list[web.RouteDef]:
        pages = (
            Page("/", "overview", partial(overview_page, self._panels), Audience.OWNERS),
            Page("/alerts", "alerts", alerts_page, Audience.OWNERS, ("name", "page")),
            # Slurm's PrivateData may hide nodes and partitions, and a node's reason may name a user.
            Page("/partitions", "partitions", partitions.partitions_page, Audience.TRUSTED),
            Page("/jobs", "jobs", jobs_page, Audience.OWNERS),
            Page("/job", "job", job_page, Audience.OWNERS, ("id", "cluster")),
            Page("/network", "network", network_page, Audience.OWNERS, ("cluster",)),
        )
        return [
            *(open_to(page.audience, web.get(page.path, partial(self._serve, page, view))) for page in pages),
            *(open_to(Audience.ANYONE, _static_route(name, kind)) for name, kind in STATIC.items()),
        ]

    async def _serve(self, page: Page, look: Callable[[], View], http_request: web.Request) -> web.StreamResponse:
        view, caller = look(), caller_of(http_request)
        if not (caller.sees_everything or caller.user):
            raise NotAllowedError
        params = {name: http_request.query.get(name, "") for name in page.params}
        request = PageRequest(
            view, caller, params, view.evaluation.at if view.evaluation else time.time(), self._workers
        )
        key, seconds = (caller, page.path, *params.values()), min(view.config.alerter.interval, MAX_CACHE_SECONDS)
        cache = self._trusted_cache if caller.sees_everything else self._owners_cache
        status, html = await cache.get(key, partial(self._make, page, request), seconds)
        return web.Response(status=status, text=html, content_type="text/html", headers=HEADERS)

    async def _make(self, page: Page, request: PageRequest) -> tuple[int, str]:
        config, is_trusted = request.view.config, request.caller.sees_everything
        frame: Variables = {
            "page": page.template,
            "notice": self._notice,
            "site": config.cluster,
            "only_of": "" if is_trusted else request.caller.account,
            "searched": request.params.get("id", ""),
            "now": request.now,
            "refresh": min(max(config.alerter.interval, MIN_REFRESH), MAX_REFRESH),
            "blind_spots": await blind_spots.find(request),
        }

        async def html(template: str, variables: Variables) -> str:
            return await request.in_thread(lambda: render(template, frame | variables))

        try:
            return 200, await html(page.template, await page.variables(await narrowed(request)))
        except NotFoundError as error:
            status, title, cause = 404, "Not found", str(error)
        except QueryError as error:
            status, title, cause = (
                503,
                "Not available",
                f"This page needs the source: {error if is_trusted else WITHHELD}",
            )
        except InputError as error:
            why = error.problems[0].cause if is_trusted else f"cannot be read: {WITHHELD}"
            status, title, cause = 503, "Not available", f"The alerter's file {why}"
        except Exception:  # The reader must still see the blind_spots, and have a page that refreshes.
            log.exception("Cannot make the page %s", page.path)
            status, title, cause = 500, "Not available", "This page could not be made. The alerter's log says why."
        return status, await html("problem", {"title": title, "cause": cause})


def _static_route(name: str, kind: str) -> web.RouteDef:
    text = files("forewarn_insights.web").joinpath("static", name).read_text(encoding="utf-8")

    async def serve(_: web.Request) -> web.Response:
        return web.Response(text=text, content_type=kind, headers=HEADERS)

    return web.get(f"/static/{name}", serve)
