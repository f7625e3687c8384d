"""The pages' routes: who may read them, and how a page gets from its facts to the reader."""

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
from forewarn_insights.web import doubts, partitions
from forewarn_insights.web.alerts import alerts_page
from forewarn_insights.web.cache import Cache
from forewarn_insights.web.job import job_page
from forewarn_insights.web.jobs import jobs_page
from forewarn_insights.web.network import network_page
from forewarn_insights.web.nodes import maintenance_query
from forewarn_insights.web.overview import overview_page
from forewarn_insights.web.own import WITHHELD, narrowed
from forewarn_insights.web.panels import installed_panels
from forewarn_insights.web.rendering import TEMPLATES
from forewarn_insights.web.visit import Facts, NotFoundError, Visit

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
QUICKEST_REFRESH, SLOWEST_REFRESH, LONGEST_KEPT = 2, 30, 5


class Page(NamedTuple):
    path: str
    template: str
    facts: Callable[[Visit], Awaitable[Facts]]
    audience: Audience
    """A page for owners must show nothing that it has from `Visit.ask`."""
    choices: tuple[str, ...] = ()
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
        return [*doubts.QUERIES, *partitions.QUERIES, maintenance_query(Config()), *of_panels]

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

    async def _serve(self, page: Page, look: Callable[[], View], request: web.Request) -> web.StreamResponse:
        view, caller = look(), caller_of(request)
        if not (caller.sees_everything or caller.user):
            raise NotAllowedError
        choices = {name: request.query.get(name, "") for name in page.choices}
        visit = Visit(view, caller, choices, view.evaluation.at if view.evaluation else time.time(), self._workers)
        key, seconds = (caller, page.path, *choices.values()), min(view.config.alerter.interval, LONGEST_KEPT)
        cache = self._trusted_cache if caller.sees_everything else self._owners_cache
        status, html = await cache.get(key, partial(self._make, page, visit), seconds)
        return web.Response(status=status, text=html, content_type="text/html", headers=HEADERS)

    async def _make(self, page: Page, visit: Visit) -> tuple[int, str]:
        config, is_trusted = visit.view.config, visit.caller.sees_everything
        frame: Facts = {
            "page": page.template,
            "notice": self._notice,
            "site": config.cluster,
            "only_of": "" if is_trusted else visit.caller.account,
            "searched": visit.choices.get("id", ""),
            "now": visit.now,
            "refresh": min(max(config.alerter.interval, QUICKEST_REFRESH), SLOWEST_REFRESH),
            "doubts": await doubts.doubts_about(visit),
        }

        async def render(template: str, facts: Facts) -> str:
            return await visit.work(lambda: TEMPLATES.get_template(f"{template}.html").render(frame | facts))

        try:
            return 200, await render(page.template, await page.facts(await narrowed(visit)))
        except NotFoundError as error:
            status, title, cause = 404, "Not found", str(error)
        except QueryError as error:
            status, title, cause = 503, "Not known", f"This page needs the source: {error if is_trusted else WITHHELD}"
        except InputError as error:
            why = error.problems[0].cause if is_trusted else f"cannot be read: {WITHHELD}"
            status, title, cause = 503, "Not known", f"The alerter's file {why}"
        except Exception:  # The reader must still see the doubts, and have a page that refreshes.
            log.exception("Cannot make the page %s", page.path)
            status, title, cause = 500, "Not known", "This page could not be made. The alerter's log says why."
        return status, await render("problem", {"title": title, "cause": cause})


def _static_route(name: str, kind: str) -> web.RouteDef:
    text = files("forewarn_insights.web").joinpath("static", name).read_text(encoding="utf-8")

    async def serve(_: web.Request) -> web.Response:
        return web.Response(text=text, content_type=kind, headers=HEADERS)

    return web.get(f"/static/{name}", serve)
