"""The HTTP server that each process runs."""

import errno
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

from aiohttp import web

from forewarn_common.config.addresses import Address
from forewarn_common.config.settings import Config
from forewarn_common.net.bodies import MAX_BODY_BYTES
from forewarn_common.net.callers import Audience, open_to
from forewarn_common.net.guard import Guard
from forewarn_common.os_errors import describe_error
from forewarn_common.problems import InputError


def health_routes(is_ready: Callable[[], bool]) -> list[web.RouteDef]:
    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="healthy\n")

    async def ready(_: web.Request) -> web.Response:
        return web.Response(text="ready\n") if is_ready() else web.Response(status=503, text="starting\n")

    return [open_to(Audience.ANYONE, route) for route in (web.get("/-/healthy", healthy), web.get("/-/ready", ready))]


@asynccontextmanager
async def serve(
    routes: Iterable[web.RouteDef], config: Config, section: str, in_force: Callable[[], Config] | None = None
) -> AsyncIterator[str]:
    """Listen where the config's `section` says, and yield the server's URL. `in_force` says who is let in."""
    address: Address = getattr(config, section).listen
    guard = Guard(in_force or (lambda: config), section)
    app = web.Application(middlewares=[guard.middleware], client_max_size=MAX_BODY_BYTES)
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, auto_decompress=False)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host or None, address.port, ssl_context=guard.tls).start()
        except (OSError, UnicodeError) as error:
            fix = f"set `{section}.listen` to a free port on an address of this machine"
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                fix = f"stop what is using it (another forewarn?), or {fix}"
            cause = f"the {section} cannot listen on {address}: {describe_error(error)}"
            raise InputError(config.problem((section, "listen"), cause, fix)) from None
        yield f"{'https' if guard.tls else 'http'}://{Address(address.host or 'localhost', runner.addresses[0][1])}"
    finally:
        await runner.cleanup()
