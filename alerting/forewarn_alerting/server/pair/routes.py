"""What the first alerter of a pair serves to the second."""

import asyncio
from collections.abc import Callable

from aiohttp import web
from pydantic import ValidationError

from forewarn_alerting.models.files import site_model_path
from forewarn_alerting.models.registry import KINDS
from forewarn_alerting.server.pair.model_files import MODELS_PATH, etag_of
from forewarn_alerting.server.pair.partner import FIRING, FIRING_PATH, Partner
from forewarn_common.config.settings import Config
from forewarn_common.net.callers import read_body
from forewarn_common.problems import describe_error

# About 15,000 alerts. Parsing takes up to 30 times as much memory.
MAX_BODY_BYTES = 4 << 20


def pair_routes(config: Callable[[], Config], partner: Partner) -> list[web.RouteDef]:
    data_dir = config().alerter.data_dir  # A reload does not move it.

    def check_is_first() -> None:
        if config().alerter.models_from:
            raise web.HTTPConflict(text="This alerter has `alerter.models_from` too. Set it on only one of the two.\n")

    async def model(request: web.Request) -> web.Response:
        check_is_first()
        if (kind := request.match_info["kind"]) not in KINDS:
            raise web.HTTPNotFound(text=f"The kinds of model are {', '.join(KINDS)}.\n")
        path = site_model_path(data_dir, kind)
        try:
            if (etag := await asyncio.to_thread(etag_of, path)) is None:
                return web.Response(status=204)
            if etag in (tag.strip().removeprefix("W/") for tag in request.headers.get("If-None-Match", "").split(",")):
                return web.Response(status=304, headers={"ETag": etag})
            return web.Response(body=await asyncio.to_thread(path.read_bytes), headers={"ETag": etag})
        except OSError as error:
            raise web.HTTPInternalServerError(text=f"The model cannot be read: {describe_error(error)}\n") from None

    async def firing(request: web.Request) -> web.Response:
        check_is_first()
        try:
            partner.hear(FIRING.validate_json(await read_body(request, MAX_BODY_BYTES)))
        except ValidationError:
            raise web.HTTPBadRequest(text="The body is not a list of alerts' labels.\n") from None
        if partner.own is None:
            raise web.HTTPServiceUnavailable(text="This alerter is starting.\n")
        return web.json_response(body=FIRING.dump_json(partner.own))

    return [web.get(f"/{MODELS_PATH}/{{kind}}", model), web.post(f"/{FIRING_PATH}", firing)]
