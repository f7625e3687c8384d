"""Series from the query API of Prometheus, or of anything that speaks it."""

import asyncio
import json
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from yarl import URL

from forewarn_alerting.clock import ServerClock
from forewarn_alerting.labels import to_labels
from forewarn_alerting.sources.source import QueryError, Vector
from forewarn_common.endpoint import Endpoint
from forewarn_common.http import HttpClient, HttpError

QUERY_TIMEOUT = 30.0
CLOCK_TIMEOUT = 5.0
MAX_STEPS = 11_000


class PrometheusSource:
    def __init__(self, server: Endpoint | URL, http: HttpClient) -> None:
        self._server = Endpoint(url=server) if isinstance(server, URL) else server
        self._http = http
        self._clock, self._lead = ServerClock(f"Prometheus at {self._server}"), 0.0

    async def compare_clocks(self, now: float) -> float:
        """Give the server's lead. From here on, ask about the time that its clock shows when ours shows one given."""
        asked_at = time.monotonic()
        with suppress(QueryError, TimeoutError), self._as_query_errors():
            async with asyncio.timeout(CLOCK_TIMEOUT):
                (theirs,) = _vector(await self._query("query", query="time()")).values()
            if math.isfinite(theirs):
                self._clock.hear(theirs, now + time.monotonic() - asked_at)
        self._lead = self._clock.lead_over(now + time.monotonic() - asked_at)
        return self._lead

    async def instant(self, expr: str, at: float) -> Vector:
        with self._as_query_errors():
            return _vector(await self._query("query", query=expr, time=f"{at + self._lead:.3f}"))

    async def range(self, expr: str, start: float, end: float, step: float) -> dict[float, Vector]:
        vectors: dict[float, Vector] = defaultdict(dict)
        lead = self._lead
        start, end = start + lead, end + lead
        with self._as_query_errors():
            for first in range(0, math.floor((end - start) / step) + 1, MAX_STEPS):
                last = min(start + (first + MAX_STEPS - 1) * step, end)
                span = {"start": f"{start + first * step:.3f}", "end": f"{last:.3f}", "step": f"{step:.3f}"}
                for series in (await self._query("query_range", query=expr, **span))["result"]:
                    labels = to_labels(series["metric"])
                    for at, value in series.get("values", ()):
                        vectors[float(at) - lead][labels] = float(value)
        return dict(sorted(vectors.items()))

    async def _query(self, route: str, **fields: str) -> Any:
        # By default Thanos and VictoriaMetrics answer 200 with series missing, which would look like recovery.
        fields |= {"timeout": f"{QUERY_TIMEOUT:g}", "partial_response": "false", "deny_partial_response": "1"}
        # Or VictoriaMetrics answers for 30 s before the time that is asked, and moves a range's steps.
        fields["nocache"] = "1"
        target = self._server / "api/v1" / route
        return json.loads(await self._http.request("POST", target, QUERY_TIMEOUT, data=fields))["data"]

    @contextmanager
    def _as_query_errors(self) -> Iterator[None]:
        try:
            yield
        except HttpError as error:
            message = str(error)
            with suppress(ValueError, LookupError, TypeError):
                message = f"Prometheus refused the query: {json.loads(error.body)['error']}"
            raise QueryError(message) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise QueryError(f"{self._server} does not answer like Prometheus' query API") from None


def _vector(data: Any) -> Vector:
    if data["resultType"] == "scalar":
        return {(): float(data["result"][1])}
    # A native histogram has no `value`.
    return {to_labels(s["metric"]): float(s["value"][1]) for s in data["result"] if "value" in s}
