"""The alerter's work on the job history of a large site, from a restart on: the feed, incidents, rules and risks."""

import asyncio
import gc
import json
import os
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from benchmarks import busy_site
from benchmarks.busy_site import FEED, INTERVAL, NODES, USERS
from benchmarks.measuring import peak_resident_bytes, report, scratch_folder
from forewarn_alerting.jobs.feed import Recorder
from forewarn_alerting.models.interface import ModelContext
from forewarn_alerting.models.job_risk import live as job_risk
from forewarn_alerting.models.job_risk.model import DEFAULT_THRESHOLD
from forewarn_alerting.models.live import LiveModels
from forewarn_alerting.rules.engine import Engine
from forewarn_alerting.rules.history import USER_FAILURES, HistoryCondition
from forewarn_alerting.server.incident_search import CATCH_UP_EVERY, IncidentSearch
from forewarn_alerting.server.wiring import load_groups, queries_of
from forewarn_alerting.store.store import open_store
from forewarn_common.config.settings import Config
from forewarn_common.slurm.waits import Cause, Wait
from forewarn_exporter.feed.wait_log import MAX_RENEWED
from tests.support.alerting import Bench

INTERVALS = job_risk.MAX_REST // INTERVAL
"""From one round of scoring to the next."""


def prepare(folder, start):
    """Fill the store, and return the events and the waits of each interval after it, each as JSON."""
    with open_store(folder) as store:
        jobs = busy_site.fill(store, start, (INTERVALS + 1) * INTERVAL)
    news = []
    for now in range(start + INTERVAL, start + (INTERVALS + 2) * INTERVAL, INTERVAL):
        events = busy_site.events_between(jobs, now - INTERVAL, now)
        waiting = [job for job in jobs if job.submit <= now < job.start]
        renewed = waiting[:MAX_RENEWED] + [job for job in waiting if job.submit > now - INTERVAL]
        waits = [Wait(*job.key, Cause("Priority"), job.submit, now, ahead) for ahead, job in enumerate(renewed)]
        news.append([[json.dumps(each.to_json()) for each in part] for part in (events, waits)])
    return news


class Alerter(Bench):
    """The parts of an alerter that read or write the history, on a feed in memory."""

    def __init__(self, store, start):
        super().__init__(interval=INTERVAL)
        config, self.now, self.events, self.waits = Config(), start, [], []
        self.recorder = Recorder()
        self.recorder.configure({FEED: self._ask}, config)
        self.search = IncidentSearch(store, self.recorder)
        models = LiveModels(ModelContext(config, store, thresholds={"job-failure": DEFAULT_THRESHOLD}))
        self.scorer = job_risk.job_scorer(models.context)
        groups = [
            replace(group, alerts=tuple(filter(reads_history, group.alerts)))
            for group in load_groups(config, history=self.search.verdicts)
            if any(map(reads_history, group.alerts))
        ]
        self.source.configure({"exporter": self._fetch}, queries_of(groups))
        self.engine = Engine(groups, self.source, self.source.storage.append)

    async def _ask(self, query):
        if "outages_since" in query:
            return 501, {"error": "no accounting"}
        limit = int(query["limit"])
        events, waits = (json.loads(f"[{','.join(part[:limit])}]") for part in (self.events, self.waits))
        del self.events[:limit], self.waits[:limit]
        page = {"cluster": "", "events": events, "next": self.now, "more": bool(self.events)}
        waiting = {"waits": waits, "next": self.now, "more": bool(self.waits), "horizon": 0}
        return 200, page | {"complete_until": self.now + INTERVAL, "waiting": waiting}


def reads_history(rule):
    return any(isinstance(condition, HistoryCondition) for condition in rule.conditions)


def counters(turn):
    subjects = [("node", f"n{index:04}") for index in range(NODES)] + [("user", f"u{index}") for index in range(USERS)]
    return "hpc_slurm_up 1\n" + "".join(
        f'hpc_slurm_{label}_jobs_{kind}_total{{{label}="{name}"}} {turn // every}\n'
        for label, name in subjects
        for kind, every in (("finished", 2), ("failed", 20))
    )


class Meter:
    def __init__(self):
        self.seconds, self.longest_step, self._part = defaultdict(list), defaultdict(float), None

    async def measure(self, part, work):
        await asyncio.sleep(0)
        self._part, started = part, time.process_time()
        await work
        self.seconds[part].append(time.process_time() - started)
        await asyncio.sleep(0)
        self._part = None

    @contextmanager
    def watching_the_loop(self):
        run_step = asyncio.Handle._run

        def timed(handle):
            started = time.thread_time()
            run_step(handle)
            self.longest_step[self._part] = max(self.longest_step[self._part], time.thread_time() - started)

        with patch.object(asyncio.Handle, "_run", timed):
            yield


async def follow(store, start, news, meter):
    alerter = Alerter(store, start)

    async def read_feed():
        while await alerter.recorder.catch_up(FEED, store):  # noqa: ASYNC110
            await asyncio.sleep(0)

    for turn, (alerter.events, alerter.waits) in enumerate(news):
        await meter.measure("the feed", read_feed())
        await meter.measure("the search for incidents", alerter.search.search_recent())
        await meter.measure("the rules", alerter.tick(counters(turn)))
        if turn % INTERVALS == 0:
            await meter.measure("job risks", alerter.scorer.run_round(alerter.now))
    await meter.measure("the hourly search", alerter.search.catch_up())
    assert (alerter.recorder.statuses[FEED].error, alerter.engine.failures()) == ("", [])
    assert all(verdict.findings is not None for verdict in alerter.search.verdicts(USER_FAILURES).values())
    return sum(len(each.scores) for each in alerter.scorer.risks().outlooks["job-failure"])


def measure(folder, start, news):
    gc.set_threshold(100_000)  # As forewarn's own process does.
    meter = Meter()
    with open_store(folder) as store, meter.watching_the_loop():
        Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
        before = peak_resident_bytes(os.getpid())
        report("History: jobs scored in a round", asyncio.run(follow(store, start, news, meter)))
        report("History: the most memory that it added", (peak_resident_bytes(os.getpid()) - before) / 1e6, "MB")
    total = 0
    for part, seconds in meter.seconds.items():
        if part == "the hourly search":
            each = seconds[0] * INTERVAL / CATCH_UP_EVERY
        else:
            each = sum(seconds[1:]) / INTERVALS
            report(f"History: {part}, CPU just after a restart", seconds[0], "s")
        report(f"History: {part}, CPU in an interval", each * 1000, "ms")
        report(f"History: {part}, longest step on the event loop", meter.longest_step[part] * 1000, "ms")
        total += each
    longest = max(meter.longest_step[part] for part in meter.seconds if part != "the rules")
    met = report("History: the longest step on the event loop, but for the rules", longest * 1000, "ms", 50)
    return report("History: CPU in an interval", total, "s", 1) and met


def run():
    start = int(time.time()) - (INTERVALS + 2) * INTERVAL
    # Filling the store in a child keeps its garbage out of the figure for memory.
    with scratch_folder() as folder, ProcessPoolExecutor(1) as child:
        return measure(folder, start, child.submit(prepare, folder, start).result())
