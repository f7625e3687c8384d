"""An exporter of the large synthetic cluster, and the store of an alerter that has watched it for months."""

import gzip
import json
import math
import multiprocessing
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from yarl import URL

from benchmarks.anomalies import STEP, synthetic_samples
from benchmarks.large_cluster import JOB_POLLS, Cluster
from forewarn_alerting.rules.files import builtin_rule_files
from forewarn_alerting.series.embedded.scraping import SampleParser
from forewarn_alerting.series.embedded.source import JOB, retentions_for
from forewarn_alerting.series.embedded.storage import THINNING, Storage
from forewarn_alerting.server.wiring import load_groups, queries_of
from forewarn_alerting.store.history import Position
from forewarn_alerting.store.node_samples import capacity
from forewarn_alerting.store.store import open_store
from forewarn_common.config.settings import Config
from forewarn_common.exposition import CONTENT_TYPE
from forewarn_common.slurm.events import ROUTE, Event
from tests.support.histories import as_of
from tests.support.processes import fetch, wait_for

INTERVAL, JOBS_PER_NODE = 30, 10
FIRST_POLL = 90 * 86400 // INTERVAL
"""No rule looks back as far as poll 0."""
HISTORY_POLLS = 24 * 3600 // INTERVAL
"""From 5,000 nodes on, that is more jobs than training reads."""
LEARNED_SECONDS = 7 * 86400


def store_the_past(folder, nodes, instance):
    """Write all that the rules look back on, a week for the anomaly model, and a day of jobs. Give its end."""
    cluster, storage = Cluster(nodes, JOBS_PER_NODE * nodes, INTERVAL), Storage()
    retentions = retentions_for(queries_of(load_groups(Config(), builtin_rule_files())))
    parsers, thinned_age = defaultdict(lambda: SampleParser({"job": JOB, "instance": instance})), math.inf
    for polls in range(FIRST_POLL, 0, -1):
        age = polls * INTERVAL
        if is_kept := age <= thinned_age:
            thinned_age = age * (1 - THINNING * 2 / 3)
        for name in cluster.metrics if is_kept or age <= 86400 else ():
            if name in retentions and age <= retentions[name].whole + retentions[name].thinned * is_kept:
                table = parsers[name].parse(cluster.lines(name, FIRST_POLL - polls), {name})[name]
                storage.append(name, instance, -age, table, -thinned_age - INTERVAL if is_kept else -age)
    end = time.time()
    for _, frame in storage.frames():
        frame.time, frame.stands_until = frame.time + end, frame.stands_until + end
    with open_store(folder) as store:
        store.save({}, storage)
        count = min(LEARNED_SECONDS // STEP, capacity(nodes))
        samples = enumerate(synthetic_samples(nodes, count), -count)
        store.node_samples.add(sample._replace(time=end + index * STEP) for index, sample in samples)
        for polls in range(-HISTORY_POLLS, 0):
            jobs = as_of(cluster.jobs_starting(FIRST_POLL + polls, end + polls * INTERVAL), end - INTERVAL)
            events = [Event("update", 0, job, accounted=True) for job in jobs]
            store.history.add_live(instance, "", events, Position(end - INTERVAL, end - INTERVAL), None)
    return end


class _Exporter:
    """It is one poll further at each scrape, and has its reply ready, as the real one has."""

    def __init__(self, nodes, end_of_past):
        self._cluster, self._origin = Cluster(nodes, JOBS_PER_NODE * nodes, INTERVAL), end_of_past
        self._events, self._poll, self._thread = [], FIRST_POLL, ThreadPoolExecutor(1)
        self._next = self._thread.submit(self._reply, self._poll)
        self._next.result()

    def scrape(self):
        reply, now, poll = self._next.result(), time.time(), self._poll
        earlier = self._origin + (poll - JOB_POLLS - FIRST_POLL) * INTERVAL
        ended = [job._replace(end=int(now)) for job in self._cluster.jobs_starting(poll - JOB_POLLS, earlier)]
        self._events += [Event("end", now, job, accounted=True) for job in ended]
        self._events += [Event("start", now, job) for job in as_of(self._cluster.jobs_starting(poll, now), now)]
        self._poll += 1
        self._next = self._thread.submit(self._later_reply, self._poll)
        return reply

    def feed(self, query):
        now, since = time.time(), float(query.get("since", math.inf))
        events = [event.to_json() for event in self._events if since < event.time <= now]
        return json.dumps({"cluster": "", "events": events, "next": now, "more": False, "complete_until": now}).encode()

    def _later_reply(self, poll):
        time.sleep(INTERVAL / 2)  # So that it takes no CPU from the evaluation.
        return self._reply(poll)

    def _reply(self, poll):
        return gzip.compress(self._cluster.exposition(poll), 1)


def _serve(port, nodes, end_of_past):
    exporter = _Exporter(nodes, end_of_past)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = URL(self.path)
            body = exporter.scrape() if url.path == "/metrics" else exporter.feed(url.query) * (url.path == ROUTE)
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            if url.path == "/metrics":
                self.send_header("Content-Type", CONTENT_TYPE)
                self.send_header("Content-Encoding", "gzip")
            self.end_headers()
            self.wfile.write(body)

    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


@contextmanager
def large_exporter(port, nodes, end_of_past):
    process = multiprocessing.Process(target=_serve, args=(port, nodes, end_of_past), daemon=True)
    process.start()
    try:
        wait_for(lambda: fetch(f"http://127.0.0.1:{port}/-/ready") is not None, "the exporter", 600)
        yield
    finally:
        process.kill()
        process.join()
