"""A real alerter with the whole pack on the embedded source, watching 1,000 synthetic nodes with 10,000 jobs."""

import gzip
import statistics
import time
from itertools import pairwise

import yaml

from benchmarks.large_cluster import Cluster
from benchmarks.measuring import own_cpu, peak_resident_bytes, report, scratch_folder
from forewarn_alerting.rules.files import builtin_rule_files
from forewarn_alerting.series.embedded.source import JOB, SampleParser, retentions_for
from forewarn_alerting.series.embedded.storage import THINNING, Storage
from forewarn_alerting.server.wiring import load_groups, queries_of
from forewarn_alerting.store.store import open_store
from forewarn_common.config.settings import Config
from tests.support.exposition import Scrape
from tests.support.monitoring import http_server
from tests.support.processes import FOREWARN, fetch, free_port, running, wait_for

NODES, JOBS, INTERVAL = 1000, 10_000, 30
EVALUATIONS = 5


def store_the_past(folder, cluster, instance):
    """Write the store of an alerter that has run for longer than any rule looks back. Give the next poll's number."""
    retentions = retentions_for(queries_of(load_groups(Config(), builtin_rule_files())))
    polls = int(max(retention.thinned for retention in retentions.values()) // INTERVAL)
    storage, thinned_poll = Storage(), 0
    # Each remembers only its last scrape's series.
    parsers = [SampleParser({"job": JOB, "instance": instance}) for _ in range(2)]
    for poll in range(polls):
        age = (polls - poll) * INTERVAL
        if is_kept := poll >= thinned_poll:
            thinned_poll = poll + (polls - poll) * THINNING * 2 / 3
        if not is_kept and age > 86400:
            continue
        wanted = {
            name for name, retention in retentions.items() if age <= retention.whole + retention.thinned * is_kept
        }
        for metric, vector in parsers[is_kept].parse(cluster.exposition(poll, wanted).decode(), retentions).items():
            if metric in wanted:
                storage.append(metric, instance, -age, vector, -age + (thinned_poll - poll) * INTERVAL * is_kept)
    now = time.time()
    for _, frame in storage.frames():
        frame.time, frame.stands_until = frame.time + now, frame.stands_until + now
    with open_store(folder) as store:
        store.save({}, storage)
    return polls


def run():
    cluster, bodies, address = Cluster(NODES, JOBS, INTERVAL), [], f"127.0.0.1:{free_port()}"
    with (
        scratch_folder() as folder,
        http_server(lambda path, _: (200, gzip.decompress(bodies.pop(0))) if path == "/metrics" else (404, b"")) as url,
    ):
        first = store_the_past(folder, cluster, url.removeprefix("http://"))
        bodies += [gzip.compress(cluster.exposition(first + poll), 1) for poll in range(EVALUATIONS + 3)]
        report("Pack: series in a scrape", gzip.decompress(bodies[0]).count(b"\n"))
        config = {"alerter": {"listen": address, "exporters": [url], "data_dir": str(folder)}}
        (folder / "config.yml").write_text(yaml.safe_dump(config))
        with running([FOREWARN, "alerter", "--config", folder / "config.yml"], folder / "alerter.log") as process:
            wait_for(lambda: fetch(f"http://{address}/-/ready"), "the alerter", 300)
            used = [own_cpu(process.popen.pid)]
            # Measured from one scrape to the next, with the alerter's own /metrics scraped once in between.
            for _ in range(EVALUATIONS + 1):
                left = len(bodies)
                wait_for(lambda left=left: len(bodies) < left, "a scrape", 2 * INTERVAL)
                used.append(own_cpu(process.popen.pid))
                scrape = Scrape(fetch(f"http://{address}/metrics"))
            peak = peak_resident_bytes(process.popen.pid)
    rules = scrape.by("forewarn_rule_up", "rule")
    assert all(rules.values()), process.output
    report("Pack: rules", len(rules))
    report("Pack: CPU from the start to the end of the first evaluation", used[0], "s")
    cpu = statistics.mean(after - before for before, after in pairwise(used[1:]))
    report("Pack: CPU to scrape, evaluate and save", cpu, "s")
    met = report("Pack: the same, over the interval", cpu / INTERVAL, "x", 0.1)
    return report("Pack: peak resident memory", peak / 1e6, "MB", 1000) and met
