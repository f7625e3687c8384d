"""The real hint route on a real server, with a stand-in for the models."""

import asyncio
import threading
from contextlib import AsyncExitStack, contextmanager
from functools import partial

from forewarn_alerting.models.job_risk.estimate import Estimate
from forewarn_alerting.server.hint_route import hint_route
from forewarn_common.net.serving import serve

REASON = "7 of the user's last 10 jobs failed"
ESTIMATE = Estimate(0.724, "OUT_OF_MEMORY", (REASON,), 40, 29, (95.2, 1510.0, 7190.0), 0.12)


class HintServer:
    def __init__(self, config):
        self.config, self.answer, self.asked, self.url = config, ESTIMATE, [], None

    async def estimate(self, cluster, job):
        self.asked.append((cluster, job))
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


def _on_loopback(create_server, protocol, _host, port, **options):
    return create_server(protocol, "127.0.0.1", port, **options)


@contextmanager
def hint_server(config):
    """It listens on loopback alone, and lets callers in as if it listened where `config` says."""
    server, loop, stack = HintServer(config), asyncio.new_event_loop(), AsyncExitStack()
    loop.create_server = partial(_on_loopback, loop.create_server)
    serving = serve([hint_route(lambda: server.config, server.estimate)], config, "alerter", lambda: server.config)
    server.url = loop.run_until_complete(stack.enter_async_context(serving))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield server
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.run_until_complete(stack.aclose())
        loop.close()
