"""Several clusters with the same node names and job ids, in one source."""

import math
import signal
import struct
import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from itertools import product

import pytest

from forewarn_alerting.models.mining.live import expressions as mining_expressions
from forewarn_alerting.models.node_anomaly.features import FELLOWS, Input
from forewarn_alerting.offline.rule_tests.runner import Scenario
from forewarn_alerting.offline.rule_tests.suite import load_suites, steps_in
from forewarn_alerting.rules.engine import Engine
from forewarn_alerting.rules.health import QUERIES
from forewarn_alerting.series.labels import to_labels
from forewarn_alerting.series.prometheus import PrometheusSource
from forewarn_alerting.server.own_metrics import ALERT_START
from forewarn_alerting.server.wiring import job_queries_of
from forewarn_alerting.store.store import FILE_NAME, read_store
from forewarn_common.config.endpoint import Endpoint
from forewarn_common.config.settings import Config
from forewarn_common.net.http import HttpClient
from forewarn_common.slurm.jobs import Job
from tests.support.exposition import Scrape
from tests.support.histories import DAY, store_of
from tests.support.monitoring import prometheus, remote_write_at_once, victoria_metrics
from tests.support.processes import FOREWARN, REPOSITORY, fetch, fetch_json, free_port, running, wait_for
from tests.support.slurm import slurm_lab

FILES = sorted((REPOSITORY / "rules/tests").glob("*.yml"))
TWIN, OTHER = "twin-", "other-"
PLACE = {"cluster", "instance", "exporter"}
NO_CLUSTER_AT_ALL = "ForewarnExporterMissing fires"
STALE = struct.pack("Q", 0x7FF0000000000002)


def moved(inputs, prefix, **labels):
    """Give series as another cluster's."""

    def renamed(series):
        named = {"cluster": "a"} | series if prefix != TWIN else series
        return {name: prefix + value if name in PLACE else value for name, value in named.items()} | labels

    placed = [given for given in inputs if given.series.keys() & PLACE]
    return [given.model_copy(update={"series": renamed(given.series)}) for given in placed]


def neighbours(test, others):
    """Give a cluster for each other test, and one for each of their nodes under the name of the node that alerts."""
    expected = [alert.exp_labels for case in test.alert_rule_test for alert in case.exp_alerts]
    sick = next((labels["node"] for labels in expected if "node" in labels), None)
    for number, other in enumerate(others):
        yield from moved(other.input_series, f"{OTHER}{number}")
        for node in {given.series.get("node") for given in other.input_series} - {None, sick} if sick else ():
            own = [given for given in other.input_series if given.series.get("node") == node]
            yield from moved(own, f"{OTHER}{number}{node}", node=sick)


def feeds_of(inputs):
    """The alerter is to be given every exporter in its Prometheus, and so has a feed for each."""
    for number, given in enumerate(inputs):
        if given.series["__name__"] == "forewarn_exporter_info":
            yield given.model_copy(update={"series": {"__name__": "forewarn_feed_up", "exporter": f"{OTHER}{number}"}})


def crowded(suite):
    """Give each test with its twin, and with neighbours that live through the other tests of the same rule.

    Every rule has a test that fires and a quiet one, so a sick cluster gets a healthy neighbour, and the reverse.
    """
    tests = suite.spec.tests
    for test in tests:
        asked = {case.alertname for case in test.alert_rule_test}
        others = [t for t in tests if t is not test and asked & {case.alertname for case in t.alert_rule_test}]
        if test.name == NO_CLUSTER_AT_ALL:
            others = []
        nearby = list(neighbours(test, others))
        inputs = (*test.input_series, *moved(test.input_series, TWIN), *nearby, *feeds_of(nearby))
        groups = [replace(g, alerts=tuple(rule for rule in g.alerts if rule.name in asked)) for g in suite.groups]
        yield replace(suite, groups=groups), test.model_copy(update={"input_series": inputs})


async def wrong_cases(replay, test, interval, *, with_texts=True):
    """List the cases in which the test's own cluster, or its twin, has not just the alerts that it has alone."""

    def told(labels, annotations):
        return str((to_labels(labels), to_labels(annotations) if with_texts else ()))

    wrong = []
    for step in range(test.evaluations(interval)):
        await replay.evaluate(step, in_full=False)
        if failures := replay.engine.failures():
            return [(test.name, step * interval, failures)]
        for case in (case for case in test.alert_rule_test if steps_in(case.eval_time, interval) == step):
            firing = [alert.breach for alert in replay.alerts(case.alertname) if alert.state == "firing"]
            got = [told(dict(breach.labels), breach.annotations) for breach in firing]
            expected = [
                told(alert.exp_labels | {"alertname": case.alertname}, alert.exp_annotations)
                for alert in case.exp_alerts
                for _ in range(2 if alert.exp_labels.keys() & PLACE else 1)
            ]
            if sorted(text.replace(TWIN, "") for text in got if OTHER not in text) != sorted(expected):
                wrong.append((test.name, case.eval_time, [text for text in got if OTHER not in text]))
    return wrong


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
async def test_no_rule_lets_one_cluster_raise_or_excuse_anothers_alert(file):
    (whole,) = load_suites([file], Config())
    for suite, test in crowded(whole):
        assert await wrong_cases(Scenario(suite, test), test, suite.spec.evaluation_interval) == []


async def test_a_rule_that_matches_on_the_node_alone_would_be_caught(tmp_path):
    rules = (REPOSITORY / "rules/gpus.yml").read_text()
    (tmp_path / "gpus.yml").write_text(rules.replace("unless on (cluster, node)", "unless on (node)"))
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/gpus.yml").write_text((REPOSITORY / "rules/tests/gpus.yml").read_text())
    (whole,) = load_suites([tmp_path / "tests/gpus.yml"], Config())
    assert any([await wrong_cases(Scenario(s, test), test, s.spec.evaluation_interval) for s, test in crowded(whole)])


class Batched:
    """To save time, one range query answers all of a test's questions about a witness."""

    def __init__(self, source, start, end, step):
        self.range, self._instant, self._span, self._answers = source.range, source.instant, (start, end, step), {}

    async def instant(self, expr, at):
        if expr not in QUERIES:
            return await self._instant(expr, at)
        if expr not in self._answers:
            self._answers[expr] = await self.range(expr, *self._span)
        return self._answers[expr].get(at, {})


def samples_of(test, interval):
    step = test.interval or interval
    last = math.floor(test.evaluations(interval) * interval / step)

    def packed(series, value):
        """A job's start moves with the test's."""
        is_start = series["__name__"] == "hpc_slurm_job_start_timestamp_seconds"
        return STALE if value is None else struct.pack("d", value + (test.start_timestamp if is_start else 0))

    return {
        to_labels(given.series): [
            (test.start_timestamp + position * step, packed(given.series, value))
            for run in given.values
            for position, value in run.expand(last)
        ]
        for given in test.input_series
    }


def scraped_alerts(test):
    """The server scrapes the alerter too, and so remembers the alerts that have fired."""
    found = defaultdict(list)
    for case in test.alert_rule_test:
        for alert, prefix in product(case.exp_alerts, ("", TWIN)):
            labels = {name: prefix + value if name in PLACE else value for name, value in alert.exp_labels.items()}
            series = to_labels(labels | {"__name__": ALERT_START.name, "alertname": case.alertname})
            found[series].append((test.start_timestamp + case.eval_time, struct.pack("d", test.start_timestamp)))
    return found


async def test_victoria_metrics_gives_the_same_alerts_and_runs_the_models_queries(tmp_path):
    worlds, start, wrong, http = [], 1_600_000_000 // DAY * DAY, [], HttpClient()
    with victoria_metrics(tmp_path) as url:
        for suite, world in (each for whole in load_suites(FILES, Config()) for each in crowded(whole)):
            interval, test = suite.spec.evaluation_interval, world.model_copy(update={"start_timestamp": start})
            remote_write_at_once(url, samples_of(test, interval) | scraped_alerts(test))
            worlds.append((suite, test, interval))
            # Out of reach of the last test's samples: forecasts look back for weeks, and other rules for a day.
            is_forecast = any(rule.condition.history for group in suite.groups for rule in group.alerts)
            start += (test.evaluations(interval) * interval // DAY + (60 if is_forecast else 3)) * DAY
        fetch(f"{url}/internal/force_flush")
        source = PrometheusSource(Endpoint(url=url), http)
        for suite, test, interval in worlds:
            replay = Scenario(suite, test)
            span = test.start_timestamp, test.start_timestamp + test.evaluations(interval) * interval, interval
            replay.engine = Engine(replay.engine.groups, Batched(source, *span))
            wrong += await wrong_cases(replay, test, interval, with_texts=False)
        queries = [*(need.expr for need in job_queries_of(Config())), *(query.over(120) for query in Input), FELLOWS]
        for expr in (*queries, *mining_expressions(Config())):
            await source.instant(expr, start)
            await source.range(expr, start - 3600, start, 300)
    await http.close()
    assert wrong == []


def test_one_alerter_keeps_two_clusters_jobs_and_risks_apart(site, tmp_path, write):
    """Two exporters read the same real Slurm, so every name and id is in both. Only `a` has a past, and job series."""

    def stored(query):
        with read_store(tmp_path / "data" / FILE_NAME) as store:
            return set(store.database.connection.execute(query))

    def risks():
        scrape = Scrape(fetch(f"{site.alerter_url}/metrics"))
        return scrape.by("forewarn_model_score", "cluster", rule="JobLikelyToFail", user="bob")

    now, addresses = int(time.time()), {}
    request = {"user": "bob", "account": "physics", "name": "sweep", "time_limit": 600.0, "requested_cpus": 1}
    past = [Job(9000 + n, now - n, "FAILED", start=now - n, end=now - n + 9, **request) for n in range(320, 1600, 15)]
    store_of(tmp_path / "data", past, "a")
    with slurm_lab() as lab, ExitStack() as stack:
        for cluster in "ab":
            addresses[cluster] = f"127.0.0.1:{free_port()}"
            reading = {"listen": addresses[cluster], "interval": "1s", "collectors": {"jobs": cluster == "a"}}
            config = write(f"{cluster}.yml", {"cluster": cluster, "exporter": reading})
            argv = [*lab.inside, FOREWARN, "exporter", "--config", config]
            stack.enter_context(running(argv, tmp_path / f"{cluster}.log"))
        targets = [{"targets": [address], "labels": {"cluster": cluster}} for cluster, address in addresses.items()]
        site.alerter |= {"interval": "1s", "data_dir": "data", "rules": ["builtin"]}
        site.alerter["exporters"] = [f"http://{address}" for address in addresses.values()]
        source = site.alerter["prometheus"] = stack.enter_context(prometheus(tmp_path, targets))
        job = int(lab.submit("sleep 600", "--time=10", "--mem=50M", "-J", "sweep", user="bob"))
        alerter = site.start("alerter")
        wait_for(lambda: len(stored("SELECT cluster FROM jobs WHERE end IS NULL AND start")) == 2, "the job, twice")
        alerter.send(signal.SIGHUP)  # A reload cuts short the rest between two rounds of scoring.

        wait_for(lambda: risks().keys() == {"a", "b"} and "JobLikelyToFail" in site.alerts(), "both clusters' risks")
        wait_for(lambda: stored("SELECT max(time) - min(time) >= 2 FROM job_usage") == {(1,)}, "the job's series")
        assert stored("SELECT cluster, job_id FROM jobs WHERE end IS NULL") == {("a", job), ("b", job)}
        assert stored("SELECT cluster, job_id FROM job_usage WHERE memory_efficiency > 0") == {("a", job)}
        alerts = [alert["labels"] for alert in fetch_json(f"{site.alerter_url}/api/v1/alerts")["data"]["alerts"]]
        assert [labels["cluster"] for labels in alerts if labels["alertname"] == "JobLikelyToFail"] == ["a"]
        for metric in ("up", "hpc_slurm_up"):
            series = fetch_json(f"{source}/api/v1/query?query={metric}")["data"]["result"]
            assert all(each["metric"].keys() == {"__name__", "cluster", "instance", "job"} for each in series)
            assert series
