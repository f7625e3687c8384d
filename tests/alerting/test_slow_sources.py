"""A Prometheus that is slow, silent or in part away, and a model that stalls, cost no more than they must."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from forewarn_alerting.rules.engine import Engine
from forewarn_alerting.rules.model import Model
from forewarn_alerting.series import prometheus
from forewarn_alerting.series.source import QueryError
from tests.support.alerting import Bench, rule_file

LOADED = {"alert": "Loaded", "expr": "load"}
FOUND = [{"metric": {"node": "n1"}, "value": [0, "1"]}]


def reply(result=(), **more):
    return web.json_response({"status": "success", "data": {"resultType": "vector", "result": result}, **more})


@pytest.fixture
def engine_on(http, write):
    @asynccontextmanager
    async def engine_on(answer, *rules):
        async def handle(request):
            return await answer((await request.post())["query"])

        async with RawTestServer(handle, host="127.0.0.1") as server:
            groups = Bench(write("r.yml", rule_file(*rules))).engine.groups
            yield Engine(groups, prometheus.PrometheusSource(server.make_url(""), http))

    return engine_on


def states(engine):
    return [alert.state for part in engine.alerts.values() for alert in part.values()]


async def test_waiting_for_a_connection_is_no_part_of_a_querys_time(http, monkeypatch):
    started, under_way = [], asyncio.Semaphore(0)

    async def request(*_, **__):
        started.append(1)
        await under_way.acquire()
        return reply().body

    monkeypatch.setattr(http, "request", request)
    source = prometheus.PrometheusSource(prometheus.URL("http://prometheus.invalid"), http)
    queries = asyncio.gather(*(source.instant("up", 0) for _ in range(20)))
    await asyncio.sleep(0)
    assert len(started) == prometheus.MAX_CONNECTIONS_PER_HOST
    for _ in range(20):
        under_way.release()
    assert await queries == [{}] * 20


async def test_a_frozen_prometheus_is_not_waited_for_once_for_each_rule(engine_on, monkeypatch):
    asked, thawed = [], asyncio.Event()

    async def answer(query):
        asked.append(query)
        await thawed.wait()
        return reply()

    monkeypatch.setattr(prometheus, "QUERY_TIMEOUT", 0.05)
    async with engine_on(answer, *[{"alert": f"A{n}", "expr": "load"} for n in range(80)]) as engine:
        await engine.evaluate(0)
        assert ["no answer in time" in error for _, error in engine.failures()] == [True] * 80
        assert len(asked) < 30
        thawed.set()
        monkeypatch.undo()
        await engine.source.compare_clocks(60)
        await engine.evaluate(60)
        assert engine.failures() == []


@pytest.mark.parametrize(
    ("more", "is_partial"),
    [
        ({"warnings": ["remote_read: connection refused"]}, True),
        ({"isPartial": True}, True),
        ({"warnings": ["PromQL info: metric might not be a counter"], "infos": ["x"], "isPartial": False}, False),
    ],
)
async def test_a_partial_answer_starts_alerts_and_resolves_none(engine_on, more, is_partial):
    found = list(FOUND)

    async def answer(query):
        return reply(found if query == "load" else [], **more)

    async with engine_on(answer, LOADED) as engine:
        await engine.evaluate(0)
        found.clear()
        for now in (60, 120):
            await engine.evaluate(now)
        assert states(engine) == ["firing" if is_partial else "resolved"]
        own = engine.check_rules({}, "", 60, 120)
        assert [dict(labels)["severity"] for labels in own] == ["warning"] * is_partial
        more = {}
        for now in (180, 240):
            await engine.evaluate(now)
        assert (states(engine), engine.failures()) == (["resolved"], [])


@pytest.mark.parametrize("status", [200, 422])
@pytest.mark.parametrize(
    "body",
    [
        "[" * 100_000,
        json.dumps({"data": {"resultType": "vector", "result": [{"metric": {"a": 1}, "value": [0, "1"]}]}}),
        json.dumps({"data": {"resultType": "vector", "result": [{"metric": {"a": "\ud800"}, "value": [0, "1"]}]}}),
        json.dumps({"data": {"resultType": "scalar", "result": [0, 10**400]}}),
        json.dumps({"data": {"resultType": "vector", "result": []}, "warnings": [1]}),
    ],
    ids=["brackets", "a number as a label", "half a character", "a huge number", "a number as a warning"],
)
async def test_a_reply_that_makes_no_sense_is_a_failed_query(engine_on, status, body):
    async def answer(_):
        return web.Response(status=status, text=body)

    async with engine_on(answer, LOADED) as engine:
        await engine.source.compare_clocks(0)
        with pytest.raises(QueryError):
            await engine.source.instant("load", 0)


async def test_a_model_that_stalls_costs_only_its_own_rule(write):
    scored, rounds = asyncio.Event(), []

    async def scores(source, now):
        rounds.append(now)
        await scored.wait()
        return []

    rules = write("r.yml", rule_file({"alert": "Risky", "model": {"name": "runtime", "above": 0.5}}, LOADED))
    bench = Bench(rules, resolve_model=lambda name: Model(scores, name))
    bench.engine.model_timeout = 0.01
    assert await bench.states(["load 1", "", "load 1"]) == "F.F"
    assert (bench.engine.failures(), len(rounds)) == ([("Risky", "its last evaluation has still not ended")], 1)
    scored.set()
    await bench.states(["load 1"] * 2)
    assert bench.engine.failures() == []
