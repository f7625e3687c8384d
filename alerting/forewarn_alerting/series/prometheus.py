"""Series from the query API of Prometheus, or of anything that speaks it."""

import asyncio
import json
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from yarl import URL

from forewarn_alerting.clock import server_lead
from forewarn_alerting.series.expressions import reads_start_or_end
from forewarn_alerting.series.labels import Labels, to_labels
from forewarn_alerting.series.source import Partial, QueryError, Vector
from forewarn_common.config.endpoint import Endpoint
from forewarn_common.config.settings import Config
from forewarn_common.net.http import MAX_CONNECTIONS_PER_HOST, HttpClient, HttpError, check_credentials
from forewarn_common.problems import InputError
from forewarn_common.text import shorten

QUERY_TIMEOUT = 30.0
CLOCK_TIMEOUT = 5.0
MAX_STEPS = 11_000
# After this many queries in a row that got no reply, the rest of an evaluation does not wait for one either.
MAX_UNANSWERED = 2 * MAX_CONNECTIONS_PER_HOST
# Remarks on an expression, which leave its answer whole.
_REMARKS = ("PromQL info:", "PromQL warning:")
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)

SETTING = ("alerter", "prometheus")


class PrometheusSource:
    def __init__(self, server: Endpoint | URL, http: HttpClient) -> None:
        self._server = Endpoint(url=server) if isinstance(server, URL) else server
        self._http = http
        self._lead = 0.0
        self._ahead_of_monotonic: float | None = None
        # Waiting for a connection must not count towards a query's time.
        self._connections = asyncio.Semaphore(MAX_CONNECTIONS_PER_HOST)
        self._unanswered, self._silence = 0, ""

    async def compare_clocks(self, now: float) -> float:
        """Start an evaluation: return how far the server's clock is ahead, which is added to each query's time."""
        asked_at, self._unanswered = time.monotonic(), 0
        with suppress(QueryError, TimeoutError), self._as_query_errors():
            async with asyncio.timeout(CLOCK_TIMEOUT):
                (theirs,) = _vector((await self._query("query", query="time()"))["data"]).values()
            if math.isfinite(theirs):
                self._ahead_of_monotonic = theirs - time.monotonic()
        if self._ahead_of_monotonic is not None:
            measured = asked_at + self._ahead_of_monotonic - now
            self._lead = server_lead(f"Prometheus at {self._server}", measured, self._lead)
        return self._lead

    async def instant(self, expr: str, at: float) -> Vector:
        with self._as_query_errors():
            reply = await self._query("query", query=expr, time=f"{at + self._lead:.3f}")
            vector, warning = _vector(reply["data"]), _warning(reply)
        return Partial(vector, warning) if warning else vector

    async def range(self, expr: str, start: float, end: float, step: float) -> dict[float, Vector]:
        if reads_start_or_end(expr):  # To a rule these mean the time of each evaluation, and not an end of the range.
            times = (start + index * step for index in range(math.floor((end - start) / step) + 1))
            return {at: await self.instant(expr, at) for at in times}
        vectors: dict[float, dict[Labels, float]] = defaultdict(dict)
        lead, warning = self._lead, ""
        start, end = start + lead, end + lead
        with self._as_query_errors():
            for first in range(0, math.floor((end - start) / step) + 1, MAX_STEPS):
                last = min(start + (first + MAX_STEPS - 1) * step, end)
                span = {"start": f"{start + first * step:.3f}", "end": f"{last:.3f}", "step": f"{step:.3f}"}
                reply = await self._query("query_range", query=expr, **span)
                warning = warning or _warning(reply)
                for series in reply["data"]["result"]:
                    labels = _labels(series["metric"])
                    for at, value in series.get("values", ()):
                        vectors[float(at) - lead][labels] = float(value)
        return {at: Partial(vector, warning) if warning else vector for at, vector in sorted(vectors.items())}

    async def _query(self, route: str, **fields: str) -> Any:
        # By default Thanos and VictoriaMetrics answer 200 with series missing, which would look like recovery.
        fields |= {"timeout": f"{QUERY_TIMEOUT:g}", "partial_response": "false", "deny_partial_response": "1"}
        # Or VictoriaMetrics answers for 30 s before the time that is asked, and moves a range's steps.
        fields["nocache"] = "1"
        target = self._server / "api/v1" / route
        async with self._connections:
            if self._unanswered >= MAX_UNANSWERED:
                raise QueryError(self._silence)
            started = time.monotonic()
            try:
                body = await self._http.request("POST", target, QUERY_TIMEOUT, data=fields)
            except HttpError as error:
                is_silence = error.status is None and time.monotonic() - started >= QUERY_TIMEOUT
                self._unanswered, self._silence = self._unanswered + 1 if is_silence else 0, str(error)
                raise
        self._unanswered = 0
        return json.loads(body)

    @contextmanager
    def _as_query_errors(self) -> Iterator[None]:
        try:
            yield
        except HttpError as error:
            message = str(error)
            with suppress(*_UNREADABLE):
                message = f"Prometheus refused the query: {json.loads(error.body)['error']}"
            raise QueryError(message) from None
        except _UNREADABLE:
            raise QueryError(f"{self._server} does not answer like Prometheus' query API") from None


def _vector(data: Any) -> Vector:
    if data["resultType"] == "scalar":
        return {(): float(data["result"][1])}
    # A native histogram has no `value`.
    return {_labels(s["metric"]): float(s["value"][1]) for s in data["result"] if "value" in s}


def _labels(metric: Any) -> Labels:
    # A number, or half of a surrogate pair, would fail much later, where alerts are saved or served.
    "".join([*metric, *metric.values()]).encode()
    return to_labels(metric)


def _warning(reply: Any) -> str:
    """Say why series may be missing: a remote store that failed, or a part of Thanos or VictoriaMetrics."""
    warnings = [text for text in reply.get("warnings") or () if not text.startswith(_REMARKS)]
    if not (warnings or reply.get("isPartial")):
        return ""
    return "Prometheus' answer may be incomplete" + "".join(f": {shorten(text, 200)!r}" for text in warnings[:1])


@asynccontextmanager
async def open_prometheus(config: Config) -> AsyncIterator[PrometheusSource]:
    """Open the config's Prometheus for a command. A failed query becomes an InputError that points at the setting."""
    assert config.alerter.prometheus
    check_credentials(config, {SETTING: config.alerter.prometheus})
    http = HttpClient()
    try:
        yield PrometheusSource(config.alerter.prometheus, http)
    except QueryError as error:
        raise InputError(config.problem(SETTING, str(error), "check the URL and Prometheus")) from None
    finally:
        await http.close()
