"""All the routes that the alerter serves."""

from functools import partial

from aiohttp import web

from forewarn_alerting.models.job_risk.live import job_scorer
from forewarn_alerting.server import api
from forewarn_alerting.server.hint_route import hint_route
from forewarn_alerting.server.own_metrics import exposition
from forewarn_alerting.server.pair.routes import pair_routes
from forewarn_alerting.server.parts import Parts
from forewarn_alerting.server.runbook import runbook_routes
from forewarn_alerting.server.view import Pages, View
from forewarn_common.exposition import CONTENT_TYPE
from forewarn_common.net.callers import Audience, open_to
from forewarn_common.net.serving import health_routes


def alerter_routes(parts: Parts, pages: Pages | None) -> list[web.RouteDef]:
    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=await exposition(parts), headers={"Content-Type": CONTENT_TYPE})

    async def alerts(_: web.Request) -> web.Response:
        described = api.describe_alerts(parts.evaluator.alerts())
        return web.json_response({"status": "success", "data": {"alerts": described}})

    async def rules(request: web.Request) -> web.Response:
        groups = api.describe_groups(parts.evaluator.engine, request.query.get("type", "").lower())
        return web.json_response({"status": "success", "data": {"groups": groups}})

    return [
        open_to(Audience.MONITORING, web.get("/metrics", metrics)),
        open_to(Audience.MONITORING, web.get("/api/v1/alerts", alerts)),
        open_to(Audience.MONITORING, web.get("/api/v1/rules", rules)),
        hint_route(lambda: parts.config, job_scorer(parts.models.context).estimate),
        *pair_routes(lambda: parts.config, parts.partner),
        *runbook_routes(lambda: parts.config.cluster),
        *(pages.routes(partial(_view, parts)) if pages else ()),
        *health_routes(lambda: parts.last_evaluation is not None),
    ]


def _view(parts: Parts) -> View:
    source, risks = parts.evaluator.engine.source, job_scorer(parts.models.context).risks()
    feed_errors = {name: status.error for name, status in parts.recorder.statuses.items() if status.error}
    return View(parts.config, parts.store.path, source, parts.last_evaluation, risks, feed_errors)
